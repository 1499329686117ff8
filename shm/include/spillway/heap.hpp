#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <type_traits>
#include <utility>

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

  // A mimalloc heap of fixed size in the on-heap pool, charged up front. Only the calling
  // thread may allocate from it. Waits and fails as Task::allocate() does, and runs no spill
  // callback. Fails with kNoSpace if the process has 64 such, and with kIo without mimalloc.
  static Result<TaskHeap> create(Task& task, std::uint64_t size, std::optional<Timeout> wait = {});

  TaskHeap(TaskHeap&& other) noexcept;
  TaskHeap& operator=(TaskHeap&& other) noexcept;
  ~TaskHeap();

  // Stays valid when the heap is moved. A failed allocation throws a std::bad_alloc that says why.
  std::pmr::memory_resource* resource() const;
  // As realloc(), for null or a block of resource(); `alignment` is the one that it was allocated
  // with. If it throws, the block is as it was. A growing heap enlarges one of over 256 KiB with no
  // copy, and needs only the difference. Shrinking needs no room, and runs no spill callback.
  void* reallocate(void* block, std::size_t old_size, std::size_t size,
                   std::size_t alignment = alignof(std::max_align_t)) const;
  // What it is charged now.
  std::uint64_t size() const;
  // Gives back what a growing heap keeps for reuse. Any short grant to its task does this too.
  void trim() const;

 private:
  template <typename T>
  friend class HeapVector;
  class Resource;
  explicit TaskHeap(std::unique_ptr<Resource> resource);
  static void* reallocate_in(std::pmr::memory_resource* resource, void* block, std::size_t old_size,
                             std::size_t size, std::size_t alignment);

  std::unique_ptr<Resource> resource_;
};

// A vector that grows by TaskHeap::reallocate(). A std::pmr::vector needs its old array and its new
// one at once, so it may stop at a third of the share; this one reaches three quarters or more.
// Its calls are std::vector's. One that throws has changed nothing.
template <typename T>
class HeapVector {
  static_assert(std::is_trivially_copyable_v<T>, "a HeapVector moves its elements as bytes");

 public:
  using value_type = T;

  explicit HeapVector(const TaskHeap& heap) : resource_(heap.resource()) {}
  HeapVector(HeapVector&& other) noexcept : resource_(other.resource_) { swap(other); }
  HeapVector& operator=(HeapVector&& other) noexcept {
    HeapVector(std::move(other)).swap(*this);
    return *this;
  }
  ~HeapVector() { set_capacity(0); }

  void push_back(T value) {  // By value, as it may be an element of this vector.
    make_room_for(size_ + 1);
    std::construct_at(data_ + size_++, value);
  }
  void resize(std::size_t size) {
    make_room_for(size);
    if (size > size_) std::uninitialized_value_construct(data_ + size_, data_ + size);
    size_ = size;
  }
  void reserve(std::size_t capacity) {
    if (capacity > capacity_) set_capacity(capacity);
  }
  void clear() { size_ = 0; }
  void shrink_to_fit() { set_capacity(size_); }
  void swap(HeapVector& other) noexcept {
    std::swap(resource_, other.resource_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) { return data_[index]; }
  const T& operator[](std::size_t index) const { return data_[index]; }

 private:
  // All of its capacity is charged, so it takes smaller steps once they cost no copy.
  void make_room_for(std::size_t size) {
    if (size <= capacity_) return;
    const std::size_t step = capacity_ * sizeof(T) <= 256 * kKiB ? capacity_ : capacity_ / 4;
    set_capacity(std::max(size, capacity_ + step));
  }
  void set_capacity(std::size_t capacity) {
    if (capacity == capacity_) return;
    capacity = std::min<std::size_t>(capacity, PTRDIFF_MAX / sizeof(T));  // No heap has that much.
    if (capacity == 0) {
      resource_->deallocate(std::exchange(data_, nullptr), capacity_ * sizeof(T), alignof(T));
    } else {
      data_ = static_cast<T*>(TaskHeap::reallocate_in(resource_, data_, capacity_ * sizeof(T),
                                                      capacity * sizeof(T), alignof(T)));
    }
    capacity_ = capacity;
  }

  std::pmr::memory_resource* resource_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace spillway
