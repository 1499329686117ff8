#include <fstream>
#include <iterator>
#include <optional>
#include <random>

#include "tests/heap/blocks.hpp"

namespace spillway::testing {
namespace {

// One of each kind: in a slab, in the largest slab class, a run, and a region.
constexpr std::array<std::size_t, 4> kSizesOfEachKind{256, 16 * kKiB, 50'000, 2 * kMiB};

std::uint64_t grow_vector_until_refused(const TaskHeap& heap) {
  std::pmr::vector<std::array<std::uint64_t, 64>> rows(heap.resource());
  try {
    for (;;) rows.push_back({rows.size()});
  } catch (const std::bad_alloc&) {
    for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(rows[i][0], i);
    return rows.size() * sizeof(rows[0]);
  }
}

TEST(GrowingHeap, IsChargedAsItGrowsAndShrinks) {
  HeapInStore in(128 * kMiB);
  EXPECT_EQ(in.task.held(), 0U);
  for (const std::size_t size : kSizesOfEachKind) {
    HeapBlocks blocks(in.heap);
    blocks.add_many(24 * kMiB, size);
    EXPECT_GE(in.heap.size(), 24 * kMiB);
    EXPECT_LE(in.heap.size(), 28 * kMiB);
    EXPECT_EQ(in.store.report().on_heap.execution_used, in.heap.size());
    blocks.free_all();
    EXPECT_LE(in.task.held(), 4 * kMiB) << size;
  }
  in.heap.trim();
  EXPECT_EQ(in.task.held(), 0U);
}

TEST(GrowingHeap, StopsGoingToThePoolForASmallSwing) {
  HeapInStore in(128 * kMiB);
  HeapBlocks blocks(in.heap);
  for (int round = 0; round < 4; ++round) {
    blocks.add_many(5 * kMiB, 4 * kKiB);
    blocks.free_all();
  }
  EXPECT_EQ(in.heap.size(), 5 * kMiB);
  blocks.add_many(32 * kMiB, 4 * kKiB);
  blocks.free_all();
  EXPECT_LE(in.heap.size(), 2 * kMiB);
}

TEST(GrowingHeap, FillsASmallShareThenFailsCleanlyAndStaysUsable) {
  HeapInStore in(16 * kMiB);
  for (const std::size_t size : kSizesOfEachKind) {
    HeapBlocks blocks(in.heap);
    EXPECT_GE(blocks.add_until_refused(size), 15 * kMiB) << size;
    EXPECT_EQ(in.task.held(), in.heap.size());
    blocks.free(0);
    blocks.add(size);
    blocks.free_all();
  }
  for (const std::size_t size : {17 * kMiB, std::size_t{PTRDIFF_MAX}})
    expect_refusal(in.heap, "whole pool", size);
  HeapBlocks(in.heap).add(16 * kMiB);
}

TEST(GrowingHeap, AVectorReachesHalfOfTheShare) {
  const HeapInStore in(16 * kMiB);
  EXPECT_EQ(grow_vector_until_refused(in.heap), 8 * kMiB);
}

TEST(GrowingHeap, AVectorGrowsInAPoolWithNoLargeRange) {
  HeapInStore in(32 * kMiB);
  std::vector<View> obstacles;
  for (int i = 0; i < 32; ++i) {
    ASSERT_OK(in.client.put("gap" + std::to_string(i), pattern(kMiB - 64 * kKiB, 1)));
    ASSERT_OK(in.client.put("pin" + std::to_string(i), pattern(64 * kKiB, 2)));
    obstacles.push_back(in.client.get("pin" + std::to_string(i)).value());
  }
  for (int i = 0; i < 32; ++i) ASSERT_OK(in.client.remove("gap" + std::to_string(i)));
  ASSERT_EQ(in.task.allocate(8 * kMiB).code(), Code::kNoMemory);

  EXPECT_EQ(grow_vector_until_refused(in.heap), 16 * kMiB);
  for (const View& view : obstacles) EXPECT_TRUE(is_pattern(view.bytes(), 2));
}

TEST(GrowingHeap, AReallocatedBlockKeepsItsContentsAndReachesTheWholeShare) {
  HeapInStore in(16 * kMiB);
  std::size_t size = 1;
  auto* block = static_cast<std::byte*>(in.heap.resource()->allocate(size, 64));
  fill_pattern({block, size}, 1);
  for (const std::size_t next : {5000UL, 256 * kKiB, 256 * kKiB + 1, 300 * kKiB, kMiB + 7, 6 * kMiB,
                                 2 * kMiB, 16 * kMiB, 15 * kMiB, 9 * kMiB, 16 * kMiB}) {
    block = static_cast<std::byte*>(in.heap.reallocate(block, size, next, 64));
    ASSERT_TRUE(is_pattern({block, std::min(size, next)}, 1)) << next;
    size = next;
    fill_pattern({block, size}, 1);
    EXPECT_EQ(in.task.held(), in.heap.size());
  }
  EXPECT_THROW((void)in.heap.reallocate(block, size, size + 1, 64), std::bad_alloc);
  EXPECT_TRUE(is_pattern({block, size}, 1));
  in.heap.resource()->deallocate(block, size, 64);
  EXPECT_EQ(in.task.held(), 0U);
}

TEST(GrowingHeap, KeepsRandomBlocksApartAndAligned) {
  HeapInStore in(64 * kMiB);
  HeapBlocks blocks(in.heap);
  std::mt19937 random(1);
  for (int step = 0; step < 6000; ++step) {
    if (blocks.count() > random() % 400) blocks.free(random() % blocks.count());
    const std::size_t size = random() % (std::size_t{1} << random() % 20);
    blocks.add(size, std::size_t{1} << random() % (step % 16 == 0 ? 22 : 8));
  }
  blocks.free_all();
  in.heap.trim();
  EXPECT_EQ(in.task.held(), 0U);
}

TEST(GrowingHeap, LivesInTheSegmentInThePoolOfItsOptions) {
  const TestStore store(
      {.memory = alloc::MemorySettings{.on_heap = 32 * kMiB, .off_heap = 4 * kMiB, .reserved = 0}});
  Task task = store.attach().start_task().value();
  const std::string_view mark = "written through the growing heap";
  {
    const auto heap = TaskHeap::create(task, {.pool = Pool::kOffHeap}).value();
    mark.copy(static_cast<char*>(heap.resource()->allocate(mark.size())), mark.size());
    EXPECT_EQ(task.held(Pool::kOffHeap), kMiB);
  }
  const Page page = task.allocate(4 * kMiB, {.pool = Pool::kOffHeap}).value();
  EXPECT_NE(::memmem(page.bytes().data(), 4 * kMiB, mark.data(), mark.size()), nullptr);
}

TEST(GrowingHeap, FollowsItsTaskWhenThatMovesAndNeedsALiveOne) {
  HeapInStore in(16 * kMiB);
  Task moved = std::move(in.task);
  HeapBlocks(in.heap).add(kMiB);
  EXPECT_EQ(moved.held(), kMiB);
  EXPECT_EQ(TaskHeap::create(in.task).code(), Code::kInvalidArgument);
  ASSERT_OK(moved.end());
  EXPECT_EQ(TaskHeap::create(moved).code(), Code::kInvalidArgument);
}

TEST(GrowingHeap, CannotReachItsMemoryAfterTheTaskEnds) {
  HeapInStore in(16 * kMiB);
  std::vector<std::span<std::byte>> blocks;
  blocks.reserve(kSizesOfEachKind.size());
  for (const std::size_t size : kSizesOfEachKind) blocks.push_back(HeapBlocks(in.heap).add(size));
  ASSERT_OK(in.task.end());
  EXPECT_EQ(in.heap.size(), 0U);
  ASSERT_OK(in.client.put("next", pattern(16 * kMiB, 5)));

  for (const std::span<std::byte> block : blocks) {
    std::ranges::fill(block, std::byte{1});
    in.heap.resource()->deallocate(block.data(), block.size(), 8);
    expect_refusal(in.heap, "task has ended", block.size());
  }
  in.heap.trim();
  EXPECT_TRUE(is_pattern(in.client.get("next")->bytes(), 5));
}

TEST(GrowingHeap, AForkedChildCannotReachItAndMakesItsOwn) {
  HeapInStore in(32 * kMiB);
  HeapBlocks blocks(in.heap);
  std::vector<std::span<std::byte>> inherited;
  inherited.reserve(kSizesOfEachKind.size());
  for (const std::size_t size : kSizesOfEachKind) inherited.push_back(blocks.add(size));
  const std::uint64_t held = in.task.held();

  Child child([&] {
    for (const std::span<std::byte> block : inherited) {
      std::ranges::fill(block, std::byte{1});
      in.heap.resource()->deallocate(block.data(), block.size(), 8);
      expect_refusal(in.heap, "fork", block.size());
    }
    Task own_task = in.client.start_task().value();
    in.heap = TaskHeap::create(own_task).value();
    HeapBlocks own(in.heap);
    own.add_many(4 * kMiB, 1000);
    own.free_all();
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(in.task.held(), held);
  blocks.free_all();
}

TEST(GrowingHeap, AllReturnsWhenItsProcessIsKilled) {
  const TestStore store(16 * kMiB);
  const Latch busy;
  Child victim([&] {
    Task task = store.attach().start_task().value();
    const auto heap = TaskHeap::create(task).value();
    HeapBlocks kept(heap);
    kept.add(kMiB);
    for (HeapBlocks blocks(heap);; blocks.free_all()) {
      for (const std::size_t size : kSizesOfEachKind) blocks.add_many(2 * kMiB, size);
      busy.post();
    }
  });
  ASSERT_TRUE(busy.wait());
  EXPECT_GE(store.report().on_heap.execution_used, kMiB);
  victim.kill();
  ASSERT_TRUE(eventually([&] { return store.report().on_heap.execution_used == 0; }));
  EXPECT_OK(store.attach().start_task()->allocate(16 * kMiB));
}

TEST(GrowingHeap, HundredsAtOnceAndInTurnLeaveNoMapping) {
  HeapInStore in(128 * kMiB);
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  };
  const auto before = mappings();
  for (int round = 0; round < 5; ++round) {
    std::vector<TaskHeap> heaps;
    while (heaps.size() < 100) HeapBlocks(heaps.emplace_back(*TaskHeap::create(in.task))).add(8);
    EXPECT_EQ(in.task.held(), 100 * kMiB);
  }
  EXPECT_EQ(in.task.held(), 0U);
  EXPECT_LT(mappings(), before + 100);
}

}  // namespace
}  // namespace spillway::testing
