#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

StoreConfig with_max_blocks(std::uint64_t count, std::uint64_t pool_size = 4 * kMiB) {
  StoreConfig config = plain_pool(pool_size);
  config.max_blocks = count;
  return config;
}

TEST(Limits, InAFullDirectoryTheColdestDroppableBlocksMakeRoom) {
  const TestStore store(with_max_blocks(100));
  const Client client = store.attach();
  const Series lasting{"lasting", 50, 10};
  const Series droppable{"droppable", 500, 10};
  ASSERT_OK(lasting.put(client));
  ASSERT_OK(put_block(client, "viewed", 10, kInMemory));
  const View view = client.get("viewed").value();
  ASSERT_OK(droppable.put(client, kInMemory));

  EXPECT_TRUE(lasting.read_back(client));
  EXPECT_TRUE(client.contains("viewed"));
  for (int i = 0; i < droppable.count; ++i) EXPECT_EQ(client.contains(droppable[i]), i >= 451) << i;
  EXPECT_OK(client.start_task()->allocate(64));
}

TEST(Limits, AFullDirectoryWithNothingToDropNamesTheFlagAndRecovers) {
  for (const PutOptions& options :
       {PutOptions(), kOnDisk, PutOptions{.level = Level::kMemoryOnly, .group = "own"}}) {
    const TestStore store(with_max_blocks(20));
    const Client client = store.attach();
    const Series blocks{"b", 20, 10};
    ASSERT_OK(blocks.put(client, options));
    EXPECT_TRUE(fails_with(put_block(client, "extra", 10, options), Code::kNoSpace,
                           {"20 blocks", "--max-blocks"}));
    EXPECT_TRUE(blocks.read_back(client));
    ASSERT_OK(client.remove(blocks[0]));
    EXPECT_OK(put_block(client, "extra", 10, options));
  }
}

TEST(Limits, APageThatFindsTheDirectoryFullIsNotCharged) {
  const TestStore store(with_max_blocks(20));
  const Client client = store.attach();
  ASSERT_OK((Series{"b", 20, 10}.put(client)));
  Task task = client.start_task().value();
  EXPECT_TRUE(fails_with(task.allocate(64), Code::kNoSpace, {"--max-blocks"}));
  EXPECT_EQ(task.held(), 0U);
}

TEST(Limits, OneWorkerTooManyIsToldTheFlagWhileReportsStillWork) {
  StoreConfig config = plain_pool(kMiB);
  config.max_workers = 2;
  TestStore store(config);
  const Client first = store.attach();
  Child second =
      worker_holding(store, [](const Client& own) { return own.create("a", 10).value(); });
  const Words refusal{"2 workers", "--max-workers"};
  EXPECT_TRUE(fails_with(Client::attach(store.name()), Code::kNoSpace, refusal));
  EXPECT_EQ(
      Child([&] { EXPECT_TRUE(fails_with(first.put("b", ""), Code::kNoSpace, refusal)); }).wait(),
      0);
  for (const char* command : {"status", "ls", "check"}) {
    EXPECT_EQ(run_spillway({command, "--store", store.name()}).status, 0) << command;
  }

  store.kill_coordinator();  // A dead worker's slot is free even so.
  second.kill();
  EXPECT_OK(store.attach().put("a", ""));
}

TEST(Limits, OneGroupTooManyIsRefusedWithTheCount) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  for (std::uint32_t i = 0; i < segment::kMaxGroups; ++i) {
    ASSERT_OK(client.expect_blocks(std::to_string(i), 1));
  }
  EXPECT_TRUE(
      fails_with(client.put("a", "", {.group = "extra"}), Code::kNoSpace, {"65536 groups"}));
  EXPECT_TRUE(fails_with(client.put("rdd_1_1", ""), Code::kNoSpace, {"65536 groups"}));
  EXPECT_OK(client.put("in none", ""));
  EXPECT_OK(client.put("in a known one", "", {.group = "7"}));
  ASSERT_OK(client.remove_group("7"));
  EXPECT_OK(client.put("a", "", {.group = "extra"}));
}

TEST(Limits, OneTaskTooManyIsRefusedWithTheCount) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  std::vector<Task> tasks;
  while (tasks.size() < segment::kMaxTasks) tasks.push_back(client.start_task().value());
  EXPECT_TRUE(fails_with(client.start_task(), Code::kNoSpace, {"65536 tasks"}));
  tasks.pop_back();
  EXPECT_OK(client.start_task());
}

TEST(Limits, AnAbsurdSizeIsAnErrorAndChargesNothing) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  Task task = client.start_task().value();
  for (const std::uint64_t size : {UINT64_MAX, UINT64_MAX - 4095, UINT64_MAX / 2}) {
    for (const PutOptions& options : {PutOptions(), kInMemory, kOnDisk}) {
      EXPECT_TRUE(fails_with(client.create("a", size, options), Code::kInvalidArgument));
    }
    EXPECT_FALSE(task.allocate(size).ok());
  }
  EXPECT_EQ(store.report().on_heap.free, kMiB);
}

std::ptrdiff_t count_descriptors(pid_t pid) {
  return std::distance(fs::directory_iterator("/proc/" + std::to_string(pid) + "/fd"), {});
}

void with_few_descriptors(const std::function<void()>& body) {
  Child limited([&] {
    const rlimit few{256, 256};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    body();
  });
  EXPECT_EQ(limited.wait(), 0);
}

TEST(Descriptors, StayFlatWhileManyBlocksAreHeld) {
  with_few_descriptors([] {
    const TestStore store(with_max_blocks(100'000, 8 * kMiB));
    const Client client = store.attach();
    const auto before = count_descriptors(getpid());
    std::vector<View> views;
    while (views.size() < 100'000) {
      views.push_back(client.create(std::to_string(views.size()), 8)->seal_to_view().value());
    }
    EXPECT_EQ(store.report().workers[0].pins, 100'000U);
    EXPECT_EQ(count_descriptors(getpid()), before);
  });
}

TEST(Descriptors, StayFlatOverManyAttachments) {
  with_few_descriptors([] {
    const TestStore store(kMiB);
    ASSERT_OK(store.attach().put("a", "text", kOnDisk));  // The coordinator has opened all by now.
    ASSERT_OK(store.attach().put("b", "text"));
    const auto count_mappings = [] {
      return std::ranges::count(file_contents("/proc/self/maps"), '/');
    };
    const auto ours = count_descriptors(getpid());
    const auto coordinators = count_descriptors(store.coordinator_pid());
    const auto mappings = count_mappings();
    for (int i = 0; i < 10'000; ++i) ASSERT_OK(store.attach().get("b"));
    EXPECT_EQ(count_descriptors(getpid()), ours);
    EXPECT_EQ(count_mappings(), mappings);
    EXPECT_TRUE(
        eventually([&] { return count_descriptors(store.coordinator_pid()) <= coordinators; }));
  });
}

TEST(Descriptors, SufficeForMoreSpillFilesThanCanBeOpen) {
  with_few_descriptors([] {
    StoreConfig config = plain_pool(kMiB);
    config.spill.compress = true;  // So each of these gets a small file of its own.
    TestStore store(config);
    const Client client = store.attach();
    const std::string text(kMiB + 1, 'x');
    for (int i = 0; i < 300; ++i) ASSERT_OK(client.put(std::to_string(i), text));
    ASSERT_EQ(spill_files(store.report().disk.directories[0]).size(), 300U);
    store.start_coordinator();
    for (int i = 0; i < 300; ++i) ASSERT_TRUE(client.get(std::to_string(i))->text() == text);
  });
}

}  // namespace
}  // namespace spillway::testing
