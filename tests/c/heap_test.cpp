#include "spillway/heap.h"

#include <cstring>

#include "tests/c/fixture.hpp"

namespace spillway::testing {
namespace {

class HeapFromC : public FromC {
 protected:
  void SetUp() override {
    FromC::SetUp();
    ASSERT_C_OK(spillway_start_task(client, &task));
  }
  void TearDown() override {
    spillway_task_free(task);
    spillway_heap_free(heap);
    FromC::TearDown();
  }

  spillway_task* task = nullptr;
  spillway_heap* heap = nullptr;
};

TEST_F(HeapFromC, GrowsAndShrinksWithItsBlocks) {
  ASSERT_C_OK(spillway_task_create_heap(task, nullptr, &heap));
  void* block = nullptr;
  ASSERT_C_OK(spillway_heap_reallocate(heap, &block, 0, 5, 4096));
  std::memcpy(block, "kept", 5);
  ASSERT_C_OK(spillway_heap_reallocate(heap, &block, 5, 5 * kMiB, 4096));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 4096, 0);
  EXPECT_GE(spillway_heap_size(heap), 5 * kMiB);
  EXPECT_EQ(spillway_heap_size(heap), spillway_task_held(task, SPILLWAY_POOL_DEFAULT));

  EXPECT_TRUE(fails(spillway_heap_reallocate(heap, &block, 5 * kMiB, 9 * kMiB, 4096),
                    SPILLWAY_NO_MEMORY, "from a task heap"));
  EXPECT_STREQ(static_cast<char*>(block), "kept");
  spillway_heap_deallocate(heap, block, 5 * kMiB, 4096);
  spillway_heap_trim(heap);
  EXPECT_EQ(spillway_task_held(task, SPILLWAY_POOL_DEFAULT), 0);
}

TEST_F(HeapFromC, HasItsConsumerSpill) {
  struct Table {
    spillway_heap*& heap;
    void* block = nullptr;
    int spills = 0;
  } table{heap};
  const auto spill = [](void* context, std::uint64_t) -> spillway_code {
    auto& full = *static_cast<Table*>(context);
    spillway_heap_deallocate(full.heap, std::exchange(full.block, nullptr), 5 * kMiB, 0);
    ++full.spills;
    return SPILLWAY_OK;
  };
  spillway_consumer* consumer = nullptr;
  ASSERT_C_OK(spillway_task_add_consumer(task, spill, &table, nullptr, &consumer));
  ASSERT_C_OK(spillway_consumer_create_heap(consumer, &heap));
  for (int round = 0; round < 3; ++round) {
    void* next = nullptr;
    EXPECT_C_OK(spillway_heap_allocate(heap, 5 * kMiB, 0, &next));
    table.block = next;
  }
  EXPECT_EQ(table.spills, 2);
  EXPECT_EQ(spillway_consumer_held(consumer), spillway_heap_size(heap));
  spillway_consumer_free(consumer);
}

TEST_F(HeapFromC, DrawsOnItsTasksMinimum) {
  spillway_task* other = nullptr;
  std::uint64_t size = 0;
  ASSERT_C_OK(spillway_start_task(client, &other));
  ASSERT_C_OK(spillway_task_require(other, kMiB, nullptr));
  ASSERT_C_OK(spillway_task_share(task, SPILLWAY_POOL_DEFAULT, &size));
  EXPECT_EQ(size, 4 * kMiB);
  ASSERT_C_OK(spillway_task_create_heap(task, nullptr, &heap));
  void* block = nullptr;
  EXPECT_EQ(spillway_heap_allocate(heap, 6 * kMiB, 0, &block), SPILLWAY_NO_MEMORY);
  EXPECT_TRUE(fails(spillway_task_require(task, 9 * kMiB, nullptr), SPILLWAY_NO_MEMORY, "minimum"));
  EXPECT_C_OK(spillway_task_require(task, 7 * kMiB, nullptr));
  EXPECT_C_OK(spillway_heap_allocate(heap, 6 * kMiB, 0, &block));
  spillway_task_free(other);
}

TEST_F(HeapFromC, RefusesBadArgumentsAndOutlivesItsTask) {
  EXPECT_TRUE(refused(spillway_task_create_heap(nullptr, nullptr, &heap), "task"));
  EXPECT_TRUE(refused(spillway_consumer_create_heap(nullptr, &heap), "consumer"));
  ASSERT_C_OK(spillway_task_create_heap(task, nullptr, &heap));
  void* block = static_cast<void*>(&block);
  EXPECT_TRUE(refused(spillway_heap_allocate(heap, 1, 24, &block), "power of two"));
  EXPECT_EQ(block, nullptr);
  EXPECT_TRUE(refused(spillway_heap_allocate(nullptr, 1, 0, &block), "heap"));
  EXPECT_TRUE(refused(spillway_heap_allocate(heap, 1, 0, nullptr), "block"));
  EXPECT_EQ(spillway_heap_allocate(heap, SIZE_MAX, 0, &block), SPILLWAY_NO_MEMORY);

  ASSERT_C_OK(spillway_heap_allocate(heap, 100, 0, &block));
  ASSERT_C_OK(spillway_task_end(task, nullptr));
  spillway_heap_deallocate(heap, block, 100, 0);
  EXPECT_TRUE(fails(spillway_heap_allocate(heap, 100, 0, &block), SPILLWAY_NO_MEMORY, "ended"));
}

}  // namespace
}  // namespace spillway::testing
