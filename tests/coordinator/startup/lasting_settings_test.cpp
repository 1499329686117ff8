#include <csignal>

#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

TEST(LastingSettings, CarryOverUnlessGivenAnewAndTheAdviceHasTheRest) {
  TestStore store(kMiB);
  ASSERT_OK(put_block(store.attach(), "spilled", 1000, kOnDisk));
  store.kill_coordinator();
  const auto serve_and_kill = [&](Words flags) {
    flags.insert(flags.begin(), {"serve", "--store", store.name()});
    RunningCommand serving = start_spillway(flags);
    EXPECT_TRUE(eventually([&] { return !serving.out().empty(); })) << serving.err();
    EXPECT_TRUE(reads_back(store.attach(), "spilled", 1000));
    ::kill(serving.pid(), SIGKILL);
    serving.wait();
    return std::pair(store.report().disk.limit_bytes, store.report().disk.compress);
  };

  EXPECT_EQ(serve_and_kill({"--spill-limit", "100m", "--spill-compress", "--keep", "--http",
                            "127.0.0.1:0", "--io", "threads"}),
            std::pair(100 * kMiB, true));
  const Words advice{store.name() + " --keep --http 127.0.0.1:0 --io threads`"};
  EXPECT_TRUE(says(run_spillway({"put", "more", "/dev/null", "--level", "DISK_ONLY", "--store",
                                 store.name(), "--timeout", "50ms"})
                       .err,
                   advice));
  EXPECT_TRUE(says(run_spillway({"status", "--store", store.name()}).out, {"127.0.0.1:0"}));

  EXPECT_EQ(serve_and_kill({}), std::pair(100 * kMiB, true));
  EXPECT_EQ(serve_and_kill({"--spill-limit", "50m"}), std::pair(50 * kMiB, true));
  EXPECT_EQ(serve_and_kill({"--spill-compress=false"}), std::pair(50 * kMiB, false));
  EXPECT_EQ(serve_and_kill({}), std::pair(50 * kMiB, false));

  EXPECT_EQ(store.report().disk.when_full, "refuse");
  for (const std::string policy : {"evict", "refuse"}) {
    serve_and_kill({"--when-full", policy});
    serve_and_kill({});
    EXPECT_EQ(store.report().disk.when_full, policy);
  }
}

}  // namespace
}  // namespace spillway::testing
