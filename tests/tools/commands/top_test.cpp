#include <fcntl.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "shm/os/descriptor.hpp"
#include "tests/report/samples.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

constexpr const char* kBackToTheMainScreen = "\x1b[?1049l";

// `spillway top` on a pseudo-terminal.
class Top : public ::testing::Test {
 protected:
  void SetUp() override {
    const winsize size{30, 100, 0, 0};
    int master = -1;
    int terminal = -1;
    ASSERT_EQ(openpty(&master, &terminal, nullptr, nullptr, &size), 0);
    master_ = os::Descriptor(master);
    terminal_ = os::Descriptor(terminal);
    fcntl(master_.get(), F_SETFL, O_NONBLOCK);
    const auto take_terminal = [this] {
      setsid();
      ioctl(terminal_.get(), TIOCSCTTY, 0);
      dup2(terminal_.get(), STDIN_FILENO);
      dup2(terminal_.get(), STDOUT_FILENO);
    };
    top_.emplace(std::vector<std::string>{spillway_program(), "top", "--store", store_.name(),
                                          "--interval", "100ms"},
                 CommandOptions{.prepare = take_terminal});
    ASSERT_TRUE(shows("Hit rate"));
    ASSERT_FALSE(echoes());
  }

  void TearDown() override { top_.reset(); }

  // Waits for `text`, and forgets all up to its end.
  bool shows(const std::string& text) {
    const bool found = eventually([&] {
      char buffer[4096];
      for (ssize_t got = 0; (got = read(master_.get(), buffer, sizeof buffer)) > 0;) {
        unread_.append(buffer, got);
      }
      return unread_.find(text) != std::string::npos;
    });
    if (found) unread_.erase(0, unread_.find(text) + text.size());
    return found;
  }

  void type(char key) const { ASSERT_EQ(write(master_.get(), &key, 1), 1); }

  bool echoes() const {
    termios modes{};
    return tcgetattr(master_.get(), &modes) == 0 && (modes.c_lflag & ECHO) != 0;
  }

  void expect_clean_exit() {
    ASSERT_TRUE(shows(kBackToTheMainScreen));
    EXPECT_EQ(top_->wait().status, 0);
    EXPECT_TRUE(echoes());
  }

  TestStore store_{4 * kMiB};
  std::optional<RunningCommand> top_;

 private:
  os::Descriptor master_;
  os::Descriptor terminal_;
  std::string unread_;
};

TEST_F(Top, FollowsTheStoreUntilQ) {
  ASSERT_OK(store_.attach().put("block", "bytes", {.group = "newcomers"}));
  EXPECT_TRUE(shows("newcomers"));
  EXPECT_TRUE(shows("puts/s"));
  type('q');
  expect_clean_exit();
}

TEST_F(Top, RestoresTheTerminalOnCtrlC) {
  type('\x03');
  expect_clean_exit();
}

TEST_F(Top, GivesTheTerminalBackWhileSuspended) {
  type('\x1a');
  ASSERT_TRUE(shows(kBackToTheMainScreen));
  siginfo_t stopped{};
  ASSERT_EQ(waitid(P_PID, top_->pid(), &stopped, WSTOPPED), 0);
  EXPECT_TRUE(echoes());
  kill(top_->pid(), SIGCONT);
  ASSERT_TRUE(shows("Hit rate"));
  EXPECT_FALSE(echoes());
  kill(top_->pid(), SIGTERM);
  expect_clean_exit();
}

TEST(TopAsJson, PrintsALineForEachUpdateUntilTheStoreGoes) {
  std::optional<TestStore> store(4 * kMiB);
  auto top = start_spillway({"top", "--json", "--interval", "50ms", "--store", store->name()});
  ASSERT_TRUE(eventually([&] { return occurrences(top.out(), "\n") >= 2; }));
  store.reset();
  const CommandResult result = top.wait();
  EXPECT_EQ(result.status, 6) << result;
  const auto first = nlohmann::json::parse(result.out.substr(0, result.out.find('\n')));
  EXPECT_EQ(first["on_heap"]["unified"], 4 * kMiB);
}

}  // namespace
}  // namespace spillway::testing
