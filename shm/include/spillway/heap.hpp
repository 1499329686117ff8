#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>

#include "spillway/export.hpp"
#include "spillway/task.hpp"

// Link with spillway::heap. Doing so leaves the program's malloc and operator new as they are.
namespace spillway {

// A std::pmr::memory_resource in a task's execution memory, all of which returns when the heap is
// destroyed, its task ends or its process dies. Any thread may deallocate, and destroy the heap.
//
// Destroy containers before their task ends, for their contents go with it. From then on allocation
// throws, and deallocation does nothing. The same holds in a forked child, which does not inherit
// the contents.
class SPILLWAY_API TaskHeap {
 public:
  // A heap for any number of threads, which is charged as it grows and shrinks, and starts empty.
  // An allocation may evict blocks and wait for the task's share. If that falls short, it runs the
  // spill callbacks of the task's consumers, even those that hold nothing, before it fails.
  //
  // A callback may use the heap, but must leave alone a container that is in the middle of growing,
  // and must not wait for a mutex that is held around an allocation.
  static Result<TaskHeap> create(Task& task, const ExecutionOptions& options = {});
  // The same, charged to `consumer`, in its pool and with its wait.
  static Result<TaskHeap> create(Consumer& consumer);

  // A fixed size is rounded up to a multiple of this. An allocation of more than half of it takes
  // whole units for itself.
  static constexpr std::uint64_t kUnit = 32 * kMiB;

  // A mimalloc heap of fixed size in the on-heap-like pool, charged up front. Only the calling
  // thread may allocate from it. Waits and fails as Task::allocate() does, and runs no spill
  // callback. Fails with kNoSpace if the process has 64 such, and with kIo without mimalloc.
  static Result<TaskHeap> create(Task& task, std::uint64_t size, std::optional<Timeout> wait = {});

  TaskHeap(TaskHeap&& other) noexcept;
  TaskHeap& operator=(TaskHeap&& other) noexcept;
  ~TaskHeap();

  // Stays valid when the heap is moved. A failed allocation throws a std::bad_alloc that says why.
  std::pmr::memory_resource* resource() const;
  // As realloc(), for a block of resource(); `alignment` is the one that it was allocated with. If
  // it throws, the block is as it was. A growing heap enlarges one of over 256 KiB with no copy,
  // and needs only the difference.
  void* reallocate(void* block, std::size_t old_size, std::size_t size,
                   std::size_t alignment = alignof(std::max_align_t)) const;
  // What it is charged now.
  std::uint64_t size() const;
  // Gives back what a growing heap keeps for reuse. A consumer's short grant does this too.
  void trim() const;

 private:
  class Resource;
  explicit TaskHeap(std::unique_ptr<Resource> resource);

  std::unique_ptr<Resource> resource_;
};

}  // namespace spillway
