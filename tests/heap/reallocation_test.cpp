#include <array>
#include <optional>
#include <random>
#include <vector>

#include "tests/heap/blocks.hpp"

namespace spillway::testing {
namespace {

// One block, whose pattern must survive each change of size.
class Resized {
 public:
  Resized(const TaskHeap& heap, std::size_t size, std::size_t alignment = 64)
      : heap_(heap), alignment_(alignment) {
    resize(size);
  }
  Resized(const Resized&) = delete;
  Resized& operator=(const Resized&) = delete;
  ~Resized() {
    EXPECT_TRUE(is_pattern(bytes_, seed()));
    heap_.resource()->deallocate(bytes_.data(), bytes_.size(), alignment_);
  }

  void resize(std::size_t size) {
    void* moved = heap_.reallocate(bytes_.data(), bytes_.size(), size, alignment_);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(moved) % alignment_, 0U);
    const std::size_t kept = std::min(size, bytes_.size());
    bytes_ = {static_cast<std::byte*>(moved), size};
    EXPECT_TRUE(is_pattern(bytes_.first(kept), seed()));
    fill_pattern(bytes_, seed());
  }
  std::size_t size() const { return bytes_.size(); }

 private:
  std::uint64_t seed() const { return reinterpret_cast<std::uintptr_t>(this); }

  const TaskHeap& heap_;
  std::size_t alignment_;
  std::span<std::byte> bytes_;
};

// Two of each kind, largest first: a region, a run and a block in a slab.
constexpr std::array<std::size_t, 7> kFallingSizes{3 * kMiB, 300'000, 200'000, 20'000,
                                                   9000,     100,     0};

TEST(Shrinking, NeedsNoRoomAndRunsNoCallback) {
  HeapInStore in(8 * kMiB);
  const SpillCallback forbidden = [](std::uint64_t) {
    ADD_FAILURE() << "asked to spill";
    return Status();
  };
  const Consumer consumer = in.task.add_consumer(forbidden).value();
  for (std::size_t from = 0; from < kFallingSizes.size(); ++from) {
    for (std::size_t to = from + 1; to < kFallingSizes.size(); ++to) {
      {
        Resized block(in.heap, kFallingSizes[from]);
        const std::uint64_t rest = in.task.reserve_up_to(8 * kMiB).value();
        for (const std::size_t size : std::span(kFallingSizes).subspan(to)) block.resize(size);
        ASSERT_OK(in.task.release(rest));
        block.resize(kFallingSizes[from]);
        in.heap.trim();
        ASSERT_OK(in.task.reserve_up_to(8 * kMiB));
        block.resize(kFallingSizes[to]);
      }
      ASSERT_OK(in.task.release(8 * kMiB));
      in.heap.trim();
      ASSERT_EQ(in.task.held(), 0U) << kFallingSizes[from] << " to " << kFallingSizes[to];
    }
  }
}

TEST(Shrinking, GivesMemoryBackWhereThereIsRoomForTheCopy) {
  HeapInStore in(16 * kMiB);
  Resized block(in.heap, 12 * kMiB);
  block.resize(3 * kMiB);
  EXPECT_EQ(in.task.held(), 3 * kMiB);
}

TEST(TaskHeap, ShrinksABlockWhenFull) {
  const TestStore store(TaskHeap::kUnit);
  Task task = store.attach().start_task().value();
  const auto heap = TaskHeap::create(task, TaskHeap::kUnit).value();
  Resized block(heap, 3 * kMiB);
  const auto fill = [&] {
    for (;;) (void)heap.resource()->allocate(100'000);
  };
  EXPECT_THROW(fill(), std::bad_alloc);
  block.resize(2 * kMiB);
  EXPECT_THROW(block.resize(4 * kMiB), std::bad_alloc);
}

TEST(Reallocating, AtRandomInAFullShareLosesNothing) {
  HeapInStore in(4 * kMiB);
  std::mt19937 random(1);
  const auto any_size = [&] { return random() % (std::size_t{1} << (8 + random() % 14)); };
  int refusals = 0;
  {
    std::array<std::optional<Resized>, 48> blocks;
    for (int step = 0; step < 3000; ++step) {
      std::optional<Resized>& block = blocks[random() % blocks.size()];
      const std::size_t size = any_size();
      try {
        if (block && step % 4 != 0) {
          block->resize(size);
        } else {
          block.emplace(in.heap, size, std::size_t{1} << random() % 14);
        }
      } catch (const std::bad_alloc&) {
        ASSERT_TRUE(!block || size > block->size());
        ++refusals;
      }
    }
  }
  EXPECT_GT(refusals, 50);
  in.heap.trim();
  EXPECT_EQ(in.task.held(), 0U);
}

using WideRow = std::array<std::uint64_t, 125>;

template <typename Vector>
std::uint64_t push_until_refused(Vector rows) {
  try {
    for (;;) rows.push_back({rows.size()});
  } catch (const std::bad_alloc&) {
    for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(rows[i][0], i);
    return rows.size() * sizeof(WideRow);
  }
}

TEST(Vectors, GrowAsFarAsAnyShareAllows) {
  for (const std::uint64_t share : {16 * kMiB, 17 * kMiB, 23 * kMiB, 31 * kMiB + 4096, 45 * kMiB}) {
    HeapInStore in(2 * share);
    Task neighbour = in.client.start_task().value();
    ASSERT_OK(neighbour.reserve_up_to(1));
    EXPECT_GE(push_until_refused(HeapVector<WideRow>(in.heap)), share / 4 * 3) << share;
    // The standard one stops only where its old array and its new one no longer fit together.
    EXPECT_GT(3 * push_until_refused(std::pmr::vector<WideRow>(in.heap.resource())), share);
    EXPECT_LE(in.task.held(), share);
  }
}

TEST(HeapVector, ActsAsAVectorAndOutlastsARefusalAndAMoveOfItsHeap) {
  HeapInStore in(16 * kMiB);
  HeapVector<int> numbers(in.heap);
  const TaskHeap heap = std::move(in.heap);
  EXPECT_THROW(HeapVector<int>(in.heap).push_back(1), std::bad_alloc);

  numbers.push_back(7);
  for (int i = 0; i < 4; ++i) numbers.push_back(numbers[0]);
  numbers.resize(2);
  numbers.resize(3);
  EXPECT_THROW(numbers.resize(5 * kMiB), std::bad_alloc);
  EXPECT_THROW(numbers.reserve(SIZE_MAX), std::bad_alloc);
  EXPECT_THAT(std::vector(numbers.begin(), numbers.end()), ::testing::ElementsAre(7, 7, 0));

  numbers.reserve(3 * kMiB);
  EXPECT_GE(in.task.held(), 12 * kMiB);
  HeapVector<int> taker(heap);
  taker = std::move(numbers);
  taker.shrink_to_fit();
  EXPECT_EQ(taker[1], 7);
  EXPECT_EQ(in.task.held(), kMiB);
  taker.clear();
  taker.shrink_to_fit();
  heap.trim();
  EXPECT_EQ(in.task.held(), 0U);
}

}  // namespace
}  // namespace spillway::testing
