#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "spillway/heap.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {

// Allocations from one heap, each filled with a pattern that is checked when it is freed.
class HeapBlocks {
 public:
  explicit HeapBlocks(const TaskHeap& heap) : resource_(heap.resource()) {}

  std::span<std::byte> add(std::size_t size, std::size_t alignment = 8) {
    const std::span bytes(static_cast<std::byte*>(resource_->allocate(size, alignment)), size);
    EXPECT_EQ(address(bytes) % alignment, 0U);
    fill_pattern(bytes, address(bytes));
    blocks_.push_back({bytes, alignment});
    return bytes;
  }
  void add_many(std::uint64_t total, std::size_t size) {
    for (std::uint64_t added = 0; added < total; added += size) add(size);
  }
  // Returns the bytes that fitted.
  std::uint64_t add_until_refused(std::size_t size) {
    for (std::uint64_t added = 0;; added += size) {
      try {
        add(size);
      } catch (const std::bad_alloc& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr("free or spill something"));
        return added;
      }
    }
  }

  void free(std::size_t index) {
    const Block block = std::exchange(blocks_[index], blocks_.back());
    blocks_.pop_back();
    EXPECT_TRUE(is_pattern(block.bytes, address(block.bytes)));
    resource_->deallocate(block.bytes.data(), block.bytes.size(), block.alignment);
  }
  // In a scattered order, as a hash table would.
  void free_all() {
    for (std::minstd_rand random(1); count() != 0;) free(random() % count());
  }
  void hand_one_to(HeapBlocks& other) {
    other.blocks_.push_back(blocks_.back());
    blocks_.pop_back();
  }

  std::size_t count() const { return blocks_.size(); }

 private:
  struct Block {
    std::span<std::byte> bytes;
    std::size_t alignment;
  };
  static std::uintptr_t address(std::span<std::byte> bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
  }

  std::pmr::memory_resource* resource_;
  std::vector<Block> blocks_;
};

// A store, a task and a growing heap.
struct HeapInStore {
  explicit HeapInStore(std::uint64_t pool_size) : store(pool_size) {}

  TestStore store;
  Client client = store.attach();
  Task task = client.start_task().value();
  TaskHeap heap = TaskHeap::create(task).value();
};

inline void expect_refusal(const TaskHeap& heap, const char* cause, std::size_t size = 8) {
  EXPECT_THAT([&] { (void)heap.resource()->allocate(size); },
              ::testing::ThrowsMessage<std::bad_alloc>(::testing::HasSubstr(cause)));
}

}  // namespace spillway::testing
