#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>

#include "spillway/export.hpp"
#include "spillway/task.hpp"

// Link with spillway::heap. Doing so leaves the program's malloc and operator new as they are.
namespace spillway {

// A mimalloc heap of fixed size, whose memory is one page of execution memory in the on-heap-like
// pool. That is charged up front, and returned when the heap is destroyed or its task ends.
//
// Only the thread that created a heap may allocate from it. Any thread may deallocate, and destroy
// the heap. Destroy containers before their task ends, for the memory is then someone else's. The
// heap itself never touches it again: allocation throws, and deallocation does nothing. The same
// holds in a forked child, which does not inherit the contents.
class SPILLWAY_API TaskHeap {
 public:
  // Sizes are rounded up to a multiple of this. An allocation of more than half of it takes whole
  // units for itself.
  static constexpr std::uint64_t kUnit = 32 * kMiB;

  // Waits and fails as Task::allocate() does, and runs no spill callback. Fails with kNoSpace if
  // the process has 64 heaps, and with kIo if mimalloc cannot be loaded.
  static Result<TaskHeap> create(Task& task, std::uint64_t size, std::optional<Timeout> wait = {});

  TaskHeap(TaskHeap&& other) noexcept;
  TaskHeap& operator=(TaskHeap&& other) noexcept;
  ~TaskHeap();

  // Stays valid when the heap is moved. A failed allocation throws a std::bad_alloc that says why.
  std::pmr::memory_resource* resource() const;
  std::uint64_t size() const;

 private:
  class Resource;
  explicit TaskHeap(std::unique_ptr<Resource> resource);

  std::unique_ptr<Resource> resource_;
};

}  // namespace spillway
