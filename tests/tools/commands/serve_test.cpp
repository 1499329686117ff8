#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "shm/os/descriptor.hpp"
#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

class Serve : public CommandTest {
 protected:
  RunningCommand serve_in_foreground(const Words& words) const {
    RunningCommand server = start(words);
    EXPECT_TRUE(eventually([&] { return !server.out().empty() || !is_running(server.pid()); }));
    return server;
  }
};

TEST_F(Serve, PrintsTheCarveUpAndEndsOnStop) {
  auto server = serve_in_foreground(
      {"serve", "--on-heap", "20m", "--reserved", "10m", "--off-heap", "4m", "--io", "threads"});
  EXPECT_THAT(server.out(),
              AllOf(HasSubstr(store_), HasSubstr("6.0 MiB unified, of which 3.0 MiB"),
                    HasSubstr("4.0 MiB unified"), HasSubstr("threads"), HasSubstr(spill_.path())));
  EXPECT_TRUE(exits_with(spillway({"stop"}), 0));
  EXPECT_TRUE(nothing_left());
  EXPECT_TRUE(exits_with(server.wait(), 0));
}

TEST_F(Serve, ASignalRemovesTheStore) {
  for (const int signal : {SIGINT, SIGTERM}) {
    auto server = serve_in_foreground({"serve", "--memory", "4m"});
    EXPECT_TRUE(exits_with(spillway({"put", "a", "--level", "disk_only"}, {.input = "x"}), 0));
    kill(server.pid(), signal);
    EXPECT_TRUE(exits_with(server.wait(), 0));
    EXPECT_TRUE(nothing_left());
  }
}

TEST_F(Serve, TheNextAdoptsAStoreThatWasKeptOrWhoseCoordinatorWasKilled) {
  auto first = serve_in_foreground({"serve", "--memory", "4m", "--keep"});
  EXPECT_TRUE(exits_with(spillway({"put", "a", "--level", "disk_only"}, {.input = "kept"}), 0));
  kill(first.pid(), SIGTERM);
  EXPECT_TRUE(exits_with(first.wait(), 0));
  EXPECT_TRUE(exits_with(spillway({"serve", "--memory", "8m"}), 2));

  auto second = serve_in_foreground({"serve"});
  EXPECT_THAT(second.out(), AllOf(HasSubstr("Adopted"), HasSubstr("4.0 MiB unified")));
  kill(second.pid(), SIGKILL);
  second.wait();

  serve({"--memory", "4m"});
  EXPECT_EQ(spillway({"get", "a"}).out, "kept");
}

TEST_F(Serve, StopClearsAStoreWhoseCoordinatorIsDead) {
  auto server = serve_in_foreground({"serve", "--memory", "4m"});
  kill(server.pid(), SIGKILL);
  server.wait();
  EXPECT_TRUE(exits_with(spillway({"stop"}), 0));
  EXPECT_TRUE(nothing_left());
}

TEST_F(Serve, OfTwoAtOnceExactlyOneWins) {
  const Words words = {"serve",    "--memory",    "4m",
                       "--detach", "--exit-with", std::to_string(getpid())};
  auto one = start(words);
  auto other = start(words);
  EXPECT_EQ((std::set{one.wait().status, other.wait().status}), (std::set{0, 4}));
  EXPECT_TRUE(exits_with(spillway({"put", "a"}), 0));
}

TEST_F(Serve, DetachLetsGoOfTheCallersPipes) {
  const auto piped = shell("spillway serve --memory 4m --detach 2>&1 3>&1 | cat && spillway ls");
  EXPECT_TRUE(exits_with(piped, 0));
  EXPECT_THAT(piped.out, HasSubstr("Serving store"));
  EXPECT_THAT(piped.out, HasSubstr(" now; here up to "));
}

TEST_F(Serve, ExitWithRemovesTheStoreWhenThatProcessIsKilled) {
  Child owner([] { sleep_until_killed(); });
  auto server = serve_in_foreground(
      {"serve", "--memory", "4m", "--keep", "--exit-with", std::to_string(owner.pid())});
  EXPECT_TRUE(store_exists());
  owner.kill();
  EXPECT_TRUE(exits_with(server.wait(), 0));
  EXPECT_TRUE(nothing_left());
}

TEST_F(Serve, TellsTheServiceManagerOnceWorkersCanAttach) {
  const os::Descriptor manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  file("notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(manager.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  auto server = start_spillway({"serve", "--memory", "4m"},
                               in_test({.environment = {{"NOTIFY_SOCKET", file("notify")}}}));

  pollfd message{manager.get(), POLLIN, 0};
  ASSERT_EQ(poll(&message, 1, 60'000), 1) << server.err();
  std::array<char, 128> text{};
  ASSERT_GT(recv(manager.get(), text.data(), text.size() - 1, 0), 0);
  EXPECT_EQ(text.data(), "READY=1\nMAINPID=" + std::to_string(server.pid()));
  EXPECT_TRUE(exits_with(spillway({"put", "a"}), 0));
}

TEST_F(Serve, TheLogFileShowsADroppedBlockOnOneLine) {
  serve({"--memory", "1m", "--log-file", file("log"), "--log-level", "WARN"});
  for (const char* name : {"lost\nblock", "next"}) {
    EXPECT_TRUE(exits_with(
        spillway({"put", name, "--level", "memory_only"}, {.input = noise(600 * kKiB, 1)}), 0));
  }
  EXPECT_TRUE(
      eventually([&] { return file_contents(file("log")).find("block") != std::string::npos; }));
  EXPECT_THAT(file_contents(file("log")),
              AllOf(HasSubstr("lost\\"), ::testing::Not(HasSubstr(" info: "))));
}

TEST_F(Serve, ALongSpillDirectoryWithSpacesAccentsAndCommasWorks) {
  std::string directory = file("données, déversées ");
  directory.resize(200, 'x');
  std::filesystem::create_directory(directory);
  serve({"--memory", "1m", "--spill-dir", directory});
  const std::string bytes = noise(2 * kMiB, 1);
  EXPECT_TRUE(exits_with(spillway({"put", "a"}, {.input = bytes}), 0));
  EXPECT_TRUE(spillway({"get", "a"}).out == bytes);
  EXPECT_FALSE(std::filesystem::is_empty(directory));
  EXPECT_TRUE(exits_with(spillway({"stop"}), 0));
  EXPECT_TRUE(std::filesystem::is_empty(directory));
}

TEST_F(Serve, ARelativeSpillDirectoryIsFoundFromElsewhere) {
  EXPECT_EQ(
      shell("cd $1 && mkdir here && spillway serve --memory 1m --spill-dir here --detach >&2 &&"
            "cd / && echo x | spillway put a --level disk_only && spillway get a")
          .out,
      "x\n");
  EXPECT_FALSE(std::filesystem::is_empty(file("here")));
}

TEST_F(Serve, AnUnwritableSpillDirectoryIsNamedAndNothingIsLeft) {
  // Not even root can write to either.
  for (const std::string& directory : Words{write_file("plain", "") + "/below", "/proc"}) {
    for (Words words : std::vector<Words>{{"serve"}, {"serve", "--detach"}, {"run", "true"}}) {
      words.insert(words.begin() + 1, {"--memory", "4m", "--spill-dir", directory});
      const auto refused = spillway(words);
      EXPECT_NE(refused.status, 0);
      EXPECT_THAT(refused.err, HasSubstr(directory));
      EXPECT_TRUE(nothing_left());
    }
  }
}

TEST_F(Serve, TooSmallADevShmIsExplainedAndNothingIsLeft) {
  if (!may_mount()) GTEST_SKIP() << "needs the privilege to mount";
  const auto small_shm = [] { mount_private_tmpfs("/dev/shm", "size=64m"); };
  for (const std::string command : {"serve --memory 256m", "run --memory 256m true"}) {
    const auto refused = shell("spillway " + command + "; status=$?; ls -A /dev/shm; exit $status",
                               {.prepare = small_shm});
    EXPECT_TRUE(exits_with(refused, 3, {"/dev/shm", "--shm-size"}));
    EXPECT_EQ(refused.out, "");
  }
}

}  // namespace
}  // namespace spillway::testing
