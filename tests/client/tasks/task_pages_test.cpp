#include <deque>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

class SealedPages : public ::testing::Test {
 protected:
  Page filled(std::uint64_t size, std::uint64_t seed, const ExecutionOptions& options = {}) {
    Page page = task.allocate(size, options).value();
    fill_pattern(page.bytes(), seed);
    return page;
  }

  TestStore store{8 * kMiB};
  const Client client = store.attach();
  Task task = client.start_task().value();
};

TEST_F(SealedPages, AreTheSameMemoryChargedAsStorageAndOutliveTheirTask) {
  Page page = filled(kMiB, 1);
  std::byte* const first = page.bytes().data();
  ASSERT_OK(page.seal_as("rdd_3_0"));
  EXPECT_TRUE(page.bytes().empty());
  EXPECT_EQ(page.seal_as("again").code(), Code::kInvalidArgument);
  const PoolReport pool = store.report().on_heap;
  EXPECT_EQ(pool.storage_used, kMiB);
  EXPECT_EQ(pool.execution_used + pool.active_tasks + task.end().value(), 0);

  const View view = client.get("rdd_3_0").value();
  EXPECT_TRUE(view.size() == kMiB && is_pattern(view.bytes(), 1));
  *first = ~*first;  // What no program may do shows that there was no copy.
  EXPECT_FALSE(is_pattern(view.bytes(), 1));
  EXPECT_EQ(client.info("rdd_3_0")->group, "rdd_3");
  EXPECT_EQ(client.info("rdd_3_0")->level, Level::kMemoryAndDiskSer);
}

TEST_F(SealedPages, KeepOnlyTheSizeGiven) {
  for (const std::uint64_t size : {0, 1, 64, 65'535, 65'536, 99'999, 100'000}) {
    ASSERT_OK(filled(100'000, size).seal_as("a", {.replace = true}, size));
    const View view = client.get("a").value();
    EXPECT_TRUE(view.size() == size && is_pattern(view.bytes(), size));
    EXPECT_EQ(store.report().on_heap.storage_used, alloc::charge_for(size));
    EXPECT_EQ(task.held(), 0);
    ASSERT_TRUE(store.check());
  }
}

TEST_F(SealedPages, TakeTheOptionsOfAPut) {
  const std::string name(kMaxNameLength, 'n');
  ASSERT_OK(filled(100, 1).seal_as(name, {.level = Level::kMemoryOnly,
                                          .group = "group",
                                          .owned = true,
                                          .type = 7,
                                          .ttl = std::chrono::hours(1)}));
  const BlockInfo info = client.info(name).value();
  EXPECT_TRUE(info.level == Level::kMemoryOnly && info.group == "group" && info.owned);
  EXPECT_TRUE(info.ttl && info.age < std::chrono::hours(1));
  EXPECT_EQ(client.get(name)->type(), 7);
  ASSERT_OK(client.disown(name));
  EXPECT_FALSE(client.contains(name));

  ASSERT_OK(filled(100, 1).seal_as("brief", {.ttl = Timeout(1)}));
  EXPECT_TRUE(eventually([&] { return !client.contains("brief"); }));
  EXPECT_OK(filled(100, 1).seal_as("brief"));
}

TEST_F(SealedPages, AFailureLeavesThePageAsItWas) {
  ASSERT_OK(client.put("taken", "text"));
  const Writer writer = client.create("being written", 1).value();
  Page page = filled(1000, 1);
  EXPECT_EQ(page.seal_as("taken").code(), Code::kAlreadyExists);
  EXPECT_EQ(page.seal_as("being written").code(), Code::kAlreadyExists);
  EXPECT_EQ(page.seal_as("").code(), Code::kInvalidArgument);
  EXPECT_EQ(page.seal_as("a", {}, 1001).code(), Code::kInvalidArgument);
  EXPECT_EQ(page.seal_as("a", {.ttl = Timeout(0)}).code(), Code::kInvalidArgument);
  for (const Level level : {Level::kNone, Level::kOffHeap})
    EXPECT_EQ(page.seal_as("a", {.level = level}).code(), Code::kInvalidArgument);
  EXPECT_EQ(Child([&] { EXPECT_EQ(page.seal_as("a").code(), Code::kInvalidArgument); }).wait(), 0);
  EXPECT_EQ(task.held(), 1024);
  ASSERT_OK(page.seal_as("a"));
  EXPECT_TRUE(client.get("a")->size() == 1000 && is_pattern(client.get("a")->bytes(), 1));

  page = filled(1000, 2);
  ASSERT_OK(task.end());
  EXPECT_EQ(page.seal_as("b").code(), Code::kInvalidArgument);
}

TEST_F(SealedPages, GoStraightToDiskAndEvictNothing) {
  ASSERT_OK(client.put("cached", pattern(4 * kMiB, 1), {.level = Level::kMemoryOnly}));
  for (const std::uint64_t size : {std::uint64_t{0}, kKiB, 3 * kMiB + 1}) {
    Page page = filled(4 * kMiB, size);
    EXPECT_EQ(page.seal_as("cached", {.level = Level::kDiskOnly}).code(), Code::kAlreadyExists);
    ASSERT_OK(page.seal_as("a", {.level = Level::kDiskOnly, .replace = true, .type = 7}, size));
    EXPECT_TRUE(page.bytes().empty() && task.held() == 0);
    EXPECT_TRUE(client.info("a")->on_disk && !client.info("a")->in_memory);
    EXPECT_EQ(store.report().on_heap.storage_used, 4 * kMiB);
    const View view = client.get("a").value();
    EXPECT_TRUE(view.size() == size && view.type() == 7 && is_pattern(view.bytes(), size));
  }
}

TEST(SealedPagesOnAFullDisk, StayPages) {
  coordinator::StoreConfig config = plain_pool(8 * kMiB);
  config.spill.limit = kMiB;
  const TestStore store(config);
  const Client client = store.attach();
  Task task = client.start_task().value();
  Page page = task.allocate(4 * kMiB).value();
  fill_pattern(page.bytes(), 1);
  EXPECT_EQ(page.seal_as("a", {.level = Level::kDiskOnly}).code(), Code::kNoSpace);
  ASSERT_OK(page.seal_as("a"));
  EXPECT_TRUE(is_pattern(client.get("a")->bytes(), 1));
}

TEST_F(SealedPages, AreAConsumersWayToSpill) {
  std::deque<Page> pages;
  int runs = 0;
  Consumer sorter = task.add_consumer([&](std::uint64_t) {
                          for (; !pages.empty(); pages.pop_front())
                            pages.front().seal_as(std::to_string(runs++)).throw_if_error();
                          return Status();
                        })
                        .value();
  for (int i = 0; i < 24; ++i) {
    Page page = sorter.allocate(kMiB).value();
    fill_pattern(page.bytes(), i);
    pages.push_back(std::move(page));
    ASSERT_EQ(sorter.held(), pages.size() * kMiB);
    ASSERT_EQ(task.held(), sorter.held());
  }
  EXPECT_GE(runs, 16);
  EXPECT_GT(store.report().disk.spilled_blocks, 0);
  for (int i = 0; i < runs; ++i) EXPECT_TRUE(is_pattern(client.get(std::to_string(i))->bytes(), i));
}

TEST(SealedPagesOffHeap, AreAtThatLevelByDefault) {
  const TestStore store({.memory = alloc::MemorySettings{.on_heap = 512 * kMiB, .off_heap = kMiB}});
  const Client client = store.attach();
  Task task = client.start_task().value();
  Page page = task.allocate(100, {.pool = Pool::kOffHeap}).value();
  EXPECT_EQ(page.seal_as("a", {.level = Level::kMemoryOnly}).code(), Code::kInvalidArgument);
  ASSERT_OK(page.seal_as("a"));
  EXPECT_EQ(client.info("a")->level, Level::kOffHeap);
  EXPECT_EQ(store.report().off_heap.storage_used, 128);
}

}  // namespace
}  // namespace spillway::testing
