#include <dlfcn.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>
#include <thread>
#include <vector>

#include "spillway/heap.hpp"
#include "tests/heap/blocks.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::uint64_t kUnit = TaskHeap::kUnit;

using Pieces = std::vector<std::span<std::byte>>;

// Allocates until the heap is full, and gives each piece a pattern of its own.
Pieces fill_heap(const TaskHeap& heap, std::size_t piece_size) {
  Pieces pieces;
  try {
    for (;;) {
      pieces.emplace_back(static_cast<std::byte*>(heap.resource()->allocate(piece_size)),
                          piece_size);
      fill_pattern(pieces.back(), pieces.size());
    }
  } catch (const std::bad_alloc& error) {
    EXPECT_THAT(error.what(), HasSubstr("full"));
  }
  return pieces;
}

bool intact(const Pieces& pieces) {
  std::uint64_t seed = 0;
  return std::ranges::all_of(pieces, [&](auto piece) { return is_pattern(piece, ++seed); });
}

void free_all(const TaskHeap& heap, const Pieces& pieces) {
  for (const auto piece : pieces) heap.resource()->deallocate(piece.data(), piece.size());
}

std::ptrdiff_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST(TaskHeap, IsChargedUpFrontInWholeUnitsAndReturnedWhenDestroyed) {
  const TestStore store(2 * kUnit);
  Task task = store.attach().start_task().value();
  {
    const auto heap = TaskHeap::create(task, kUnit + 1).value();
    EXPECT_EQ(heap.size(), 2 * kUnit);
    EXPECT_EQ(store.report().on_heap.execution_used, 2 * kUnit);
    EXPECT_EQ(TaskHeap::create(task, 1).code(), Code::kNoMemory);
  }
  EXPECT_EQ(store.report().on_heap.execution_used, 0U);
  EXPECT_EQ(TaskHeap::create(task, 0).code(), Code::kInvalidArgument);
  EXPECT_EQ(TaskHeap::create(task, UINT64_MAX).code(), Code::kInvalidArgument);
}

TEST(TaskHeap, RunsNoSpillCallback) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  const SpillCallback spill = [](std::uint64_t) {
    ADD_FAILURE() << "asked to spill";
    return Status();
  };
  Consumer consumer = task.add_consumer(spill).value();
  ASSERT_OK(consumer.reserve_up_to(kMiB));
  EXPECT_EQ(TaskHeap::create(task, kUnit).code(), Code::kNoMemory);
}

TEST(TaskHeap, LivesInTheSegment) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  const std::string_view mark = "written through the task heap";
  {
    const auto heap = TaskHeap::create(task, kUnit).value();
    mark.copy(static_cast<char*>(heap.resource()->allocate(mark.size())), mark.size());
  }
  Child next_user([&] {
    Task its_task = store.attach().start_task().value();
    const Page page = its_task.allocate(kUnit).value();
    EXPECT_NE(::memmem(page.bytes().data(), kUnit, mark.data(), mark.size()), nullptr);
  });
  EXPECT_EQ(next_user.wait(), 0);
}

// The pool is dirty, the page is between two blocks at an odd address, and the sizes make each heap
// reuse the arena of a larger one.
TEST(TaskHeap, FillsItsSizeAndNoMoreThenFailsCleanly) {
  const TestStore store(3 * kUnit + 2 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("dirt", pattern(3 * kUnit, 9)));
  ASSERT_OK(client.remove("dirt"));
  ASSERT_OK(client.put("before", pattern(700 * kKiB, 1)));
  Task task = client.start_task().value();

  for (const std::uint64_t size : {3 * kUnit, kUnit, 2 * kUnit}) {
    const auto heap = TaskHeap::create(task, size).value();
    ASSERT_OK(client.put("after", pattern(kMiB, 2)));
    const Pieces pieces = fill_heap(heap, 16 * kKiB);
    EXPECT_LE(pieces.size() * 16 * kKiB, size);
    EXPECT_GE(pieces.size() * 16 * kKiB, size / 100 * 90);
    EXPECT_TRUE(intact(pieces));

    free_all(heap, pieces);
    const Pieces whole = fill_heap(heap, size - size / 8);
    EXPECT_EQ(whole.size(), 1U);
    EXPECT_TRUE(intact(whole));
    EXPECT_TRUE(is_pattern(client.get("before")->bytes(), 1));
    EXPECT_TRUE(is_pattern(client.get("after")->bytes(), 2));
    ASSERT_OK(client.remove("after"));
  }
}

TEST(TaskHeap, BlocksOfSeveralUnitsAreReusedAndGoWithTheTask) {
  const TestStore store(4 * kUnit);
  const Client client = store.attach();
  Task task = client.start_task().value();
  const auto heap = TaskHeap::create(task, 4 * kUnit).value();
  constexpr std::size_t kSize = 3 * kUnit;
  for (int round = 0; round < 3; ++round)
    heap.resource()->deallocate(heap.resource()->allocate(kSize), kSize);
  const std::span block(static_cast<std::byte*>(heap.resource()->allocate(kSize)), kSize);

  ASSERT_OK(task.end());
  ASSERT_OK(client.put("next", pattern(4 * kUnit, 5)));
  std::ranges::fill(block, std::byte{1});
  heap.resource()->deallocate(block.data(), kSize);
  EXPECT_TRUE(is_pattern(client.get("next")->bytes(), 5));
}

TEST(TaskHeap, AnotherThreadMayEndItsTask) {
  const TestStore store(kUnit);
  const Client client = store.attach();
  for (int round = 0; round < 3; ++round) {
    Task task = client.start_task().value();
    const auto heap = TaskHeap::create(task, kUnit).value();
    EXPECT_GE(fill_heap(heap, 8 * kKiB).size(), kUnit / (10 * kKiB));
    std::thread([&] { EXPECT_OK(task.end()); }).join();
    ASSERT_OK(client.put("next", pattern(kUnit, 5), {.replace = true}));
    expect_refusal(heap, "task has ended");
  }
}

TEST(TaskHeap, HonoursAlignment) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  const auto heap = TaskHeap::create(task, kUnit).value();
  for (std::size_t alignment = 1; alignment <= kMiB; alignment *= 2) {
    HeapBlocks blocks(heap);
    for (const std::size_t size : {0, 1, 1, 24, 24, 40, 40, 56, 56, 1000})
      blocks.add(size, alignment);
    blocks.free_all();
  }
}

TEST(TaskHeap, NeverTouchesItsMemoryAfterTheTaskEnds) {
  const TestStore store(2 * kUnit);
  const Client client = store.attach();
  Task task = client.start_task().value();
  std::optional heap = TaskHeap::create(task, kUnit).value();
  Pieces pieces = fill_heap(*heap, 4 * kKiB);
  // Free space, which mimalloc links into lists that the thread's other heaps walk.
  free_all(*heap, {pieces.begin() + 100, pieces.end()});
  pieces.resize(100);
  EXPECT_EQ(task.end().value(), kUnit);
  Child next_user([&] { EXPECT_OK(store.attach().put("next", pattern(kUnit, 5))); });
  ASSERT_EQ(next_user.wait(), 0);

  Task other_task = client.start_task().value();
  const auto other_heap = TaskHeap::create(other_task, kUnit).value();
  EXPECT_TRUE(intact(fill_heap(other_heap, 64 * kKiB)));
  free_all(*heap, pieces);
  expect_refusal(*heap, "task has ended");
  heap.reset();

  EXPECT_TRUE(client.info("next")->in_memory);
  EXPECT_TRUE(is_pattern(client.get("next")->bytes(), 5));
}

TEST(TaskHeap, AForkedChildCannotTouchItAndMakesItsOwn) {
  const TestStore store(4 * kUnit);
  const Client client = store.attach();
  Task task = client.start_task().value();
  std::optional heap = TaskHeap::create(task, kUnit).value();
  const Pieces pieces = fill_heap(*heap, 64 * kKiB);

  Child child([&] {
    std::ranges::fill(pieces.front(), std::byte{1});
    expect_refusal(*heap, "fork");
    free_all(*heap, pieces);
    heap.reset();
    Task own_task = client.start_task().value();
    EXPECT_GE(fill_heap(TaskHeap::create(own_task, kUnit).value(), kMiB).size(), 28U);
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_TRUE(intact(pieces));
  EXPECT_EQ(task.held(), kUnit);
}

TEST(TaskHeap, ReturnsWhenItsProcessIsKilled) {
  const TestStore store(kUnit);
  const Latch created;
  Child victim([&] {
    Task task = store.attach().start_task().value();
    const auto heap = TaskHeap::create(task, kUnit).value();
    created.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(created.wait());
  EXPECT_EQ(store.report().on_heap.execution_used, kUnit);
  victim.kill();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.execution_used == 0; }));
}

TEST(TaskHeap, OtherThreadsMayFreeButNotAllocate) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  const auto heap = TaskHeap::create(task, kUnit).value();
  const Pieces pieces = fill_heap(heap, 64 * kKiB);
  std::thread([&] {
    free_all(heap, pieces);
    expect_refusal(heap, "thread");
  }).join();
  EXPECT_EQ(fill_heap(heap, 64 * kKiB).size(), pieces.size());
}

// More rounds than there are arenas, so an arena that is not given back fails the test.
TEST(TaskHeap, MayOutliveItsThreadOrBeDestroyedByAnother) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  for (int round = 0; round < 70; ++round) {
    std::optional<TaskHeap> heap;
    std::optional<std::pmr::vector<int>> numbers;
    std::thread([&] {
      heap = TaskHeap::create(task, kUnit).value();
      numbers.emplace(1000, round, heap->resource());
    }).join();
    EXPECT_EQ(std::ranges::count(*numbers, round), 1000);
    numbers.reset();
    heap.reset();

    heap = TaskHeap::create(task, kUnit).value();
    EXPECT_NE(heap->resource()->allocate(100), nullptr);
    std::thread([&] { heap.reset(); }).join();
    ASSERT_EQ(task.held(), 0U);
  }
}

TEST(TaskHeap, TheSixtyFifthAtOnceIsRefused) {
  const TestStore store(kUnit);
  const Client client = store.attach();
  Child process([&] {  // It uses up its arenas for good.
    std::vector<TaskHeap> heaps;
    for (;;) {  // A heap keeps its arena after its task has ended.
      Task task = client.start_task().value();
      auto heap = TaskHeap::create(task, kUnit);
      if (!heap) {
        EXPECT_EQ(heap.code(), Code::kNoSpace);
        EXPECT_EQ(heaps.size(), 64U);
        EXPECT_EQ(task.held(), 0U);
        heaps.pop_back();
        EXPECT_OK(TaskHeap::create(task, kUnit));
        return;
      }
      heaps.push_back(*std::move(heap));
    }
  });
  EXPECT_EQ(process.wait(), 0);
}

TEST(TaskHeap, TenThousandInTurnLeakNothing) {
  const TestStore store(2 * kUnit);
  const Client client = store.attach();
  std::ptrdiff_t mappings = 0;
  for (int round = 0; round < 10'000; ++round) {
    Task task = client.start_task().value();
    const auto heap = TaskHeap::create(task, round % 100 == 0 ? 2 * kUnit : kUnit);
    ASSERT_OK(heap);
    *static_cast<int*>(heap->resource()->allocate(sizeof(int))) = round;
    if (round % 2 == 0) task.end().status().throw_if_error();
    if (round == 1000) mappings = count_mappings();
  }
  EXPECT_LT(count_mappings(), mappings + 100);
  EXPECT_EQ(store.report().on_heap.execution_used, 0U);
}

TEST(TaskHeap, LeavesMallocAndOperatorNewAlone) {
  const TestStore store(kUnit);
  Task task = store.attach().start_task().value();
  ASSERT_OK(TaskHeap::create(task, kUnit));
  for (const char* symbol : {"malloc", "free", "_Znwm", "_ZdlPv"}) {
    Dl_info found{};
    ASSERT_NE(::dladdr(::dlsym(RTLD_DEFAULT, symbol), &found), 0);
    EXPECT_THAT(found.dli_fname, Not(HasSubstr("mimalloc")));
  }
  EXPECT_EQ(::dlsym(RTLD_DEFAULT, "mi_malloc"), nullptr);
}

}  // namespace
}  // namespace spillway::testing
