#include <mutex>
#include <optional>
#include <thread>

#include "tests/heap/blocks.hpp"

namespace spillway::testing {
namespace {

// A consumer that keeps its data in a heap: the task's, or one of its own.
struct HeapUser {
  HeapUser(Task& task, bool own_heap)
      : consumer(*task.add_consumer([this](std::uint64_t) {
          const std::lock_guard lock(mutex);
          ++spills;
          blocks.free_all();
          return Status();
        })),
        heap(own_heap ? *TaskHeap::create(consumer) : *TaskHeap::create(task)) {}

  std::mutex mutex;
  int spills = 0;
  Consumer consumer;
  TaskHeap heap;
  HeapBlocks blocks{heap};
};

class GrowingHeapSpill : public ::testing::TestWithParam<bool> {
 protected:
  TestStore store{16 * kMiB};
  Task task = store.attach().start_task().value();
  HeapUser user{task, GetParam()};
};
INSTANTIATE_TEST_SUITE_P(ChargedTo, GrowingHeapSpill, ::testing::Bool(),
                         [](const auto& own) { return own.param ? "Consumer" : "Task"; });

TEST_P(GrowingHeapSpill, ACallbackFreesIntoTheHeapThatIsAllocating) {
  user.blocks.add_many(4 * kMiB, kKiB);
  EXPECT_EQ(user.consumer.held(), GetParam() ? 4 * kMiB : 0);
  user.blocks.add_many(36 * kMiB, kKiB);
  EXPECT_EQ(user.spills, 2);
  user.blocks.add(15 * kMiB);
  EXPECT_EQ(user.spills, 3);
}

TEST_P(GrowingHeapSpill, RoomBetweenSurvivorsIsEnough) {
  HeapBlocks survivors(user.heap);
  for (int i = 0; i < 4096; ++i) (i % 8 == 0 ? survivors : user.blocks).add(4 * kKiB);
  ASSERT_EQ(user.spills, 0);
  survivors.add_many(8 * kMiB, 4 * kKiB);
  EXPECT_EQ(user.spills, 1);
  survivors.free_all();
}

TEST_P(GrowingHeapSpill, AnotherConsumerGetsWhatAnotherThreadAllocated) {
  const Latch filled;
  const Latch done;
  std::jthread sleeper([&] {
    user.blocks.add_many(15 * kMiB, 512);
    filled.post();
    EXPECT_TRUE(done.wait());
  });
  ASSERT_TRUE(filled.wait());
  Consumer other = task.add_consumer([](std::uint64_t) { return Status(); }).value();
  EXPECT_OK(other.allocate(16 * kMiB));
  EXPECT_EQ(user.spills, 1);
  done.post();
}

TEST_P(GrowingHeapSpill, UnusedMemoryGoesBeforeAnyoneSpills) {
  user.blocks.add(8);
  user.blocks.free_all();
  ASSERT_EQ(task.held(), kMiB);
  Consumer other = task.add_consumer([](std::uint64_t) { return Status(); }).value();
  EXPECT_OK(other.allocate(16 * kMiB));
  EXPECT_EQ(user.spills, 0);
}

TEST_P(GrowingHeapSpill, UnusedMemoryDoesNotShortenAGrantToTheTaskItself) {
  user.blocks.add(8);
  user.blocks.free_all();
  EXPECT_OK(task.allocate(16 * kMiB));
  user.blocks.add(8);
  user.blocks.free_all();
  EXPECT_EQ(task.reserve_up_to(16 * kMiB).value(), 16 * kMiB);
}

TEST_P(GrowingHeapSpill, AnIdleHolderSpillsForATaskInAnotherProcess) {
  user.blocks.add_many(16 * kMiB, 4 * kKiB);
  ASSERT_OK(user.consumer.spill_for_other_tasks());
  Consumer retired_first = std::move(user.consumer);
  Child waiter([&] {
    Task its_task = store.attach().start_task().value();
    const auto heap = TaskHeap::create(its_task).value();
    HeapBlocks(heap).add(4 * kMiB);
  });
  EXPECT_EQ(waiter.wait(), 0);
  const std::lock_guard lock(user.mutex);
  EXPECT_EQ(user.spills, 1);
}

TEST(GrowingHeapCallback, OneAskFromAnotherTaskIsRepeatedUntilTheExcessHasGone) {
  HeapInStore in(16 * kMiB);
  HeapBlocks blocks(in.heap);
  blocks.add_many(16 * kMiB, kMiB);
  std::vector<std::uint64_t> asked_mib;
  Task other = in.client.start_task().value();
  {
    const SpillCallback spill = [&](std::uint64_t wanted) {
      asked_mib.push_back(wanted / kMiB);
      blocks.free(0);
      return Status();
    };
    Consumer holding_nothing = in.task.add_consumer(spill).value();
    ASSERT_OK(holding_nothing.spill_for_other_tasks());
    ASSERT_EQ(other.reserve_up_to(1, {.wait = Timeout(0)}).code(), Code::kTimedOut);
    ASSERT_TRUE(eventually([&] { return in.task.held() == 8 * kMiB; }));
  }
  EXPECT_THAT(asked_mib, ::testing::ElementsAre(8, 7, 6, 5, 4, 3, 2, 1));
}

// With no limit on either wait, the two would otherwise wait for each other.
TEST(GrowingHeapCallback, OneForAnotherTaskDoesNotWaitForTheAllocationThatAwaitsIt) {
  HeapInStore in(16 * kMiB);
  const auto heap = TaskHeap::create(in.task, {.wait = kForever}).value();
  HeapBlocks blocks(heap);
  blocks.add_many(16 * kMiB, 2 * kMiB);
  const Latch entered;
  const SpillCallback spill = [&](std::uint64_t) {
    entered.post();
    EXPECT_TRUE(
        eventually([&] { return in.store.report().workers.at(0).waiting_for == "memory"; }));
    expect_refusal(heap, "free or spill something", 2 * kMiB);
    blocks.free_all();
    return Status();
  };
  Consumer consumer = in.task.add_consumer(spill).value();
  ASSERT_OK(consumer.spill_for_other_tasks());
  Task other = in.client.start_task().value();
  ASSERT_EQ(other.reserve_up_to(1, {.wait = Timeout(0)}).code(), Code::kTimedOut);
  ASSERT_TRUE(entered.wait());
  HeapBlocks(heap).add(4 * kMiB);
  EXPECT_EQ(in.task.held(), 4 * kMiB);
}

TEST(GrowingHeapCallback, PagesSpillForTheHeapAndMayUseItMeanwhile) {
  HeapInStore in(16 * kMiB);
  HeapBlocks blocks(in.heap);
  std::vector<Page> pages;
  const SpillCallback spill = [&](std::uint64_t) {
    expect_refusal(in.heap, "free or spill something", 8 * kMiB);
    pages.clear();
    blocks.add(100);
    return Status();
  };
  Consumer sorter = in.task.add_consumer(spill).value();
  pages.push_back(sorter.allocate(12 * kMiB).value());
  blocks.add(8 * kMiB);
  EXPECT_EQ(blocks.count(), 2U);
  blocks.free_all();
}

TEST(GrowingHeapCallback, AnErrorOrExceptionFailsOnlyThatAllocation) {
  HeapInStore in(16 * kMiB);
  bool throws = false;
  const SpillCallback spill = [&](std::uint64_t) {
    if (throws) throw std::runtime_error("thrown");
    return Status(Code::kNoSpace, "the disk is full");
  };
  const Consumer consumer = in.task.add_consumer(spill).value();
  HeapBlocks blocks(in.heap);
  blocks.add(10 * kMiB);
  expect_refusal(in.heap, "the disk is full", 10 * kMiB);
  throws = true;
  EXPECT_THROW(blocks.add(10 * kMiB), std::runtime_error);
  EXPECT_EQ(in.task.held(), 10 * kMiB);
  blocks.add(6 * kMiB);
  blocks.free_all();
}

TEST(GrowingHeapCallback, ARefusalCountsAsAFailureOnlyInATaskThatCannotSpill) {
  HeapInStore in(16 * kMiB);
  HeapBlocks(in.heap).add(10 * kMiB);
  {
    const Consumer declining = in.task.add_consumer([](std::uint64_t) { return Status(); }).value();
    expect_refusal(in.heap, "free or spill something", 10 * kMiB);
    EXPECT_THAT(in.store.report().failures, ::testing::IsEmpty());
  }
  expect_refusal(in.heap, "free or spill something", 10 * kMiB);
  EXPECT_THAT(in.store.report().failures, ::testing::SizeIs(1));
}

TEST(GrowingHeapCallback, MayDestroyAHeapOrEndTheTask) {
  HeapInStore in(16 * kMiB);
  std::optional other = TaskHeap::create(in.task).value();
  const SpillCallback spill = [&](std::uint64_t) {
    if (!other) {
      in.heap = TaskHeap::create(in.task).value();
      return in.task.end().status();
    }
    other.reset();
    return Status();
  };
  const Consumer consumer = in.task.add_consumer(spill).value();
  HeapBlocks(*other).add(10 * kMiB);
  HeapBlocks(in.heap).add(10 * kMiB);
  EXPECT_FALSE(other.has_value());
  expect_refusal(in.heap, "task has ended", 10 * kMiB);
  EXPECT_EQ(in.store.report().on_heap.execution_used, 0U);
}

}  // namespace
}  // namespace spillway::testing
