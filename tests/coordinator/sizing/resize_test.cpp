#include <sys/resource.h>

#include <random>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/report/monitor.hpp"
#include "shm/segment/layout/version.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

Status resize(const TestStore& store, const coordinator::ResizeOptions& options) {
  return coordinator::resize_store(store.name(), options);
}

TEST(Resize, GrowsAndShrinksUnderWorkersWhoseViewsStayValid) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "viewed", kMiB));
  const View view = client.get("viewed").value();
  const std::uint64_t control = store.report().control_bytes;

  ASSERT_OK(resize(store, {.memory = 100 * kMiB + 1}));
  EXPECT_EQ(store.report().on_heap.unified, 100 * kMiB + 1);
  EXPECT_EQ(store.report().on_heap.storage_region, 50 * kMiB);
  EXPECT_GE(store.report().segment_bytes, control + 100 * kMiB);
  const Series blocks{"block", 900, 100'000};
  ASSERT_OK(blocks.put(client));
  EXPECT_EQ(store.report().counters.evictions, 0);
  for (int index = 0; index < blocks.count; index += 10) ASSERT_OK(client.get(blocks[index]));

  ASSERT_OK(resize(store, {.memory = 16 * kMiB}));
  EXPECT_EQ(store.report().on_heap.unified, 16 * kMiB);
  EXPECT_LE(store.report().segment_bytes, control + 24 * kMiB);
  for (int index = 0; index < blocks.count; index += 10)
    EXPECT_TRUE(client.info(blocks[index])->in_memory) << "the coldest go first";
  EXPECT_TRUE(is_block(view.bytes(), "viewed", kMiB));
  EXPECT_TRUE(blocks.read_back(client));
}

TEST(Resize, HeldUpByPinsGoesAsFarAsItCanNamesTheirWorkerAndEndsWithThem) {
  const TestStore store(64 * kMiB);
  const Series blocks{"block", 15, 4 * kMiB};
  ASSERT_OK(blocks.put(store.attach()));
  Child holder = worker_holding(store, [&](const Client& client) {
    std::vector<View> views;
    for (int index = 2; index < blocks.count; index += 3)
      views.push_back(client.get(blocks[index]).value());
    return views;
  });
  EXPECT_TRUE(fails_with(resize(store, {.memory = 8 * kMiB}), Code::kNoMemory,
                         {"8.0 MiB", "20.0 MiB", "pid " + std::to_string(holder.pid())}));
  EXPECT_EQ(store.report().on_heap.unified, 20 * kMiB);
  EXPECT_LE(store.report().on_heap.backed, 26 * kMiB);
  holder.kill();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.backed <= 12 * kMiB; }));
  EXPECT_EQ(store.report().on_heap.unified, 8 * kMiB);
  // What the views had kept apart does not stop a block as large as the pool.
  EXPECT_OK(put_block(store.attach(), "whole", 8 * kMiB, kInMemory));
  EXPECT_TRUE(blocks.read_back(store.attach()));
}

TEST(Resize, PastViewsLeavesThePoolInOnePieceOnceTheyAndTheirBlocksHaveGone) {
  const TestStore store(150 * kMiB);
  const Client client = store.attach();
  const Series blocks{"block", 140, kMiB};
  ASSERT_OK(blocks.put(client, kInMemory));
  std::vector<View> views;
  for (const int index : {22, 82, 139}) views.push_back(client.get(blocks[index]).value());
  ASSERT_OK(client.remove_prefix("block"));
  ASSERT_OK(resize(store, {.memory = 50 * kMiB}));
  const auto mapped = map_segment(store.name());
  ASSERT_NE(mapped->pool(Pool::kOnHeap).ballooned, 0);
  views.clear();
  EXPECT_TRUE(eventually([&] { return mapped->pool(Pool::kOnHeap).ballooned == 0; }));
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.backed <= 56 * kMiB; }));
  EXPECT_LE(mapped->pool(Pool::kOnHeap).span, 120 * kMiB);
}

TEST(Resize, AndGrowthKeepWithinTheCoordinatorsAddresses) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs terabytes of addresses";
  Child limited([] {
    const rlimit addresses{1000 * kMiB, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &addresses);
    const Served served({"--memory", "auto"});
    const Series blocks{"block", 30, 20 * kMiB};
    const Client client = served.attach();
    ASSERT_OK(blocks.put(client));
    EXPECT_TRUE(says(served.run({"resize", "--memory", "700m"}).err, {"ulimit -v", "Nothing"}));
    EXPECT_EQ(served.run({"resize", "--memory", "30m"}).status, 0);
    EXPECT_TRUE(blocks.read_back(client));
  });
  EXPECT_EQ(limited.wait(), 0);
}

TEST(Resize, TakesNothingFromATask) {
  const TestStore store(32 * kMiB);
  Task task = store.attach().start_task().value();
  ASSERT_EQ(task.reserve_up_to(20 * kMiB).value(), 20 * kMiB);
  EXPECT_TRUE(
      fails_with(resize(store, {.memory = 4 * kMiB}), Code::kNoMemory, {"tasks", "20.0 MiB"}));
  ASSERT_OK(task.release(20 * kMiB));
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.unified == 4 * kMiB; }));
}

TEST(Resize, LosesNothingToADiskThatIsFull) {
  StoreConfig config = plain_pool(32 * kMiB);
  config.spill.limit = 8 * kMiB;
  const TestStore store(config);
  const Series blocks{"block", 24, kMiB};
  ASSERT_OK(blocks.put(store.attach()));
  EXPECT_TRUE(fails_with(resize(store, {.memory = 4 * kMiB}), Code::kNoSpace, {"--spill-limit"}));
  EXPECT_LT(store.report().on_heap.unified, 24 * kMiB);
  ASSERT_OK(resize(store, {.spill_limit = 64 * kMiB}));
  EXPECT_EQ(store.report().on_heap.unified, 4 * kMiB);
  EXPECT_TRUE(blocks.read_back(store.attach()));
}

TEST(Resize, ThatDoesNotFitChangesNothing) {
  with_private_mounts([] {
    mount_tmpfs("/dev/shm", 64 * kMiB);
    const TestStore store(16 * kMiB);
    const std::uint64_t taken = store.report().segment_bytes;
    EXPECT_TRUE(fails_with(
        resize(store, {.on_heap = 8 * kMiB, .off_heap = 64 * kMiB, .evict_when_full = true}),
        Code::kNoSpace, {"68.1 MiB", "/dev/shm has only", "Nothing has changed"}));
    const StoreReport report = store.report();
    EXPECT_EQ(report.on_heap.unified, 16 * kMiB);
    EXPECT_EQ(report.off_heap.unified, 0);
    EXPECT_EQ(report.disk.when_full, "refuse");
    EXPECT_EQ(report.segment_bytes, taken);
  });
}

TEST(Resize, ChangesTheDisksLimitAndPolicy) {
  StoreConfig config = plain_pool(kMiB);
  config.spill.limit = 4 * kMiB;
  const TestStore store(config);
  const Client client = store.attach();
  const Series blocks{"block", 20, kMiB};
  ASSERT_TRUE(fails_with(blocks.put(client, kOnDisk), Code::kNoSpace));
  ASSERT_OK(resize(store, {.spill_limit = 32 * kMiB}));
  EXPECT_EQ(store.report().disk.limit_bytes, 32 * kMiB);
  ASSERT_OK(blocks.put(client, {.level = Level::kDiskOnly, .replace = true}));

  EXPECT_TRUE(fails_with(resize(store, {.spill_limit = 8 * kMiB}), Code::kNoSpace,
                         {"8.0 MiB", "--when-full evict"}));
  EXPECT_TRUE(blocks.read_back(client));
  ASSERT_OK(resize(store, {.spill_limit = 8 * kMiB, .evict_when_full = true}));
  EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes <= 8 * kMiB; }));
  EXPECT_TRUE(reads_back(client, blocks[19], kMiB));
}

TEST(Resize, OutlastsTheCoordinatorThoughItsSuccessorHasTheFirstFlags) {
  TestStore store(8 * kMiB);
  ASSERT_OK(resize(store, {.on_heap = 12 * kMiB, .off_heap = 3 * kMiB}));
  ASSERT_OK(put_block(store.attach(), "block", 3 * kMiB, {.level = Level::kOffHeap}));
  store.kill_coordinator();
  EXPECT_TRUE(fails_with(resize(store, {.memory = kMiB}), Code::kNoStore, {"spillway serve"}));
  store.start_coordinator();
  EXPECT_EQ(store.report().on_heap.unified, 12 * kMiB);
  EXPECT_TRUE(store.attach().info("block")->in_memory);
}

TEST(Resize, AndSelfSizingPassToALaterLayout) {
  const TestStore store(4 * kMiB);
  ASSERT_OK(resize(store, {.on_heap = alloc::kSelfSizing, .off_heap = 9 * kMiB}));
  const Series blocks{"block", 30, kMiB};
  ASSERT_OK(blocks.put(store.attach(), kInMemory));
  ASSERT_OK(put_block(store.attach(), "off", 8 * kMiB, {.level = Level::kOffHeap}));
  const StoreReport upgraded = report_after_upgrade(store.name());
  EXPECT_FALSE(upgraded.on_heap.given);
  EXPECT_EQ(upgraded.on_heap.storage_used, 30 * kMiB);
  EXPECT_EQ(upgraded.off_heap.given, 9 * kMiB);
  EXPECT_EQ(upgraded.off_heap.storage_used, 8 * kMiB);
}

TEST(Resize, TheCommandTakesSparksSizesAndAutoAndRefusesNonsense) {
  const Served served({"--on-heap", "20m", "--reserved", "4m", "--fraction", "0.5"});
  const Client client = served.attach();
  EXPECT_TRUE(says(served.run({"resize", "--on-heap", "36m", "--off-heap", "2m"}).out,
                   {"16.0 MiB", "2.0 MiB"}));
  EXPECT_EQ(client.report()->user_memory_bytes, 8 * kMiB);
  EXPECT_TRUE(says(served.run({"resize", "--memory", "9m"}).out, {"9.0 MiB", "2.0 MiB"}));
  EXPECT_TRUE(says(served.run({"resize", "--memory", "auto"}).out, {"sizes itself"}));
  const std::string status = served.run({"status"}).out;
  EXPECT_TRUE(says(status, {"Pool ", "sizes itself"}));
  EXPECT_EQ(status.find("heap"), std::string::npos);
  EXPECT_FALSE(client.report()->off_heap.given);
  for (Words words : {Words{},
                      {"--memory", "0"},
                      {"--on-heap", "0"},
                      {"--memory", "12"},
                      {"--memory", "lots"},
                      {"--memory", "2000t"},
                      {"--on-heap", "5m"},
                      {"--memory", "8m", "--off-heap", "1m"},
                      {"--spill-limit", "0"},
                      {"--when-full", "maybe"}}) {
    words.insert(words.begin(), "resize");
    EXPECT_EQ(served.run(words).status, 2) << words.back();
  }
  EXPECT_FALSE(client.report()->on_heap.given);
  EXPECT_EQ(served.run({"resize", "--memory", "9m"}).status, 0);
  EXPECT_EQ(client.report()->off_heap.unified, 0);
}

TEST(Resize, AtRandomKeepsEveryByteAndPlacesWhatTheLedgerAdmits) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same calls in every run.
  std::mt19937_64 random(1);
  std::map<std::string, std::uint64_t> sizes;
  for (int round = 0; round < 25; ++round) {
    std::vector<View> views;
    for (int call = 0; call < 30; ++call) {
      const std::string name = std::to_string(random() % 100);
      sizes[name] = random() % (std::uint64_t{2} << random() % 21);
      ASSERT_OK(put_block(client, name, sizes[name], {.replace = true}));
      if (call % 10 == 0) views.push_back(client.get(name).value());
    }
    const std::uint64_t size = 7 * kMiB + random() % 40 * kMiB;
    ASSERT_OK(resize(store, {.memory = size}));
    ASSERT_TRUE(store.check());
    views.clear();
    if (round % 3 != 0) continue;
    ASSERT_OK(client.create("whole", size, kInMemory)) << "in round " << round;
  }
  for (const auto& [name, size] : sizes) EXPECT_TRUE(reads_back(client, name, size));
}

}  // namespace
}  // namespace spillway::testing
