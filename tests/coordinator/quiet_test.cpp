#include <unistd.h>

#include <thread>

#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// It changes whenever one of the process's threads has run.
std::string context_switches(pid_t pid) {
  std::string counts;
  for (const auto& thread : fs::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
    const std::string status = file_contents(thread.path() / "status");
    counts += status.substr(std::min(status.size(), status.find("voluntary_ctxt_switches")));
  }
  return counts;
}

bool falls_asleep_for(std::chrono::milliseconds spell, pid_t pid) {
  return eventually([&] {
    const std::string before = context_switches(pid);
    std::this_thread::sleep_for(spell);
    return !before.empty() && context_switches(pid) == before;
  });
}

TEST(Quiet, AWarmPutAndGetMakeNoSystemCall) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocator makes system calls of its own";
  if (!may_trace()) GTEST_SKIP() << "needs ptrace";
  ASSERT_EQ(count_system_calls([] {}, [] { (void)getppid(); }), 1);

  const Served served({"--memory", "16m"});
  const Client client = served.attach();
  const std::vector<std::byte> bytes = pattern(100 * kKiB, 1);
  const auto work = [&] {
    for (std::size_t size = 0; size < bytes.size(); size += 1000) {
      client.put("rdd_1_1", std::span(bytes).first(size)).throw_if_error();
      client.create("in place", size)->seal().throw_if_error();
      EXPECT_EQ(client.get("rdd_1_1")->size(), size);
      EXPECT_FALSE(client.get("absent").ok());
      client.remove("rdd_1_1").throw_if_error();
      client.remove("in place").throw_if_error();
    }
  };
  const auto warm_up = [&] {
    work();
    // An attachment makes it look around, and a contended lock costs a call.
    ASSERT_TRUE(falls_asleep_for(std::chrono::milliseconds(500), served.server.pid()));
  };
  EXPECT_EQ(count_system_calls(warm_up, work), 0);
}

TEST(Quiet, AnIdleCoordinatorDoesNotWakeNotEvenForGets) {
  const Served automatic({"--memory", "4m"});
  const Served threads({"--memory", "4m", "--io", "threads", "--when-full", "evict"});
  std::vector<Client> clients;
  for (const Served* served : {&automatic, &threads}) {
    const Client& client = clients.emplace_back(served->attach());
    const Series blocks{"b", 8, kMiB};
    ASSERT_OK(blocks.put(client));
    EXPECT_TRUE(blocks.read_back(client));
    ASSERT_OK(client.remove(blocks[0]));
    ASSERT_OK(client.put("soon", "", {.ttl = Timeout(1)}));
    ASSERT_OK(client.put("late", "", {.ttl = std::chrono::hours(1)}));
  }
  const auto activity = [&] {
    return context_switches(automatic.server.pid()) + context_switches(threads.server.pid());
  };
  EXPECT_TRUE(eventually([&] {
    const std::string before = activity();
    for (const Client& client : clients) EXPECT_TRUE(reads_back(client, "b7", kMiB));
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    return !before.empty() && activity() == before;
  }));
}

}  // namespace
}  // namespace spillway::testing
