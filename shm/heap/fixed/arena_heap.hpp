#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <utility>

#include "shm/heap/fixed/arena.hpp"

namespace spillway::heap {

// An arena and the mimalloc heap in it. mimalloc lets only a heap's own thread destroy it, so the
// two ends of an arena heap come apart: the arena is free again once its user has let go and its
// thread has destroyed the heap, at once, on its next acquire or as it exits.
class ArenaHeap {
 public:
  explicit ArenaHeap(Arena arena) : arena_(std::move(arena)) {}

  // An arena that shows `page`, with a heap of the calling thread. Fails as Arena::create() does.
  static Result<ArenaHeap*> acquire(std::span<std::byte> page);
  // From any thread. The page is hidden when this returns.
  void release();

  // The heap, if the calling thread may use it and the page is shown; else null. Takes no lock.
  MimallocHeap* own_heap() const {
    // Relaxed: the owner wrote this itself, and no other thread can mistake it for its own.
    return owner_.load(std::memory_order_relaxed) == __builtin_thread_pointer() ? heap_ : nullptr;
  }
  bool showing() const;
  // For a page that will no longer be ours.
  void hide();

  bool contains(const void* pointer) const { return arena_.contains(pointer); }
  // See Arena. For the heap's own thread.
  void* allocate_joined(std::uint64_t size, std::uint64_t alignment);
  // For any thread, and any block.
  void free_locking(void* pointer);

 private:
  friend class ArenaHeaps;

  void hide_locked();
  void destroy_heap_locked();

  // All are written under the table's lock.
  Arena arena_;
  bool in_use_ = false;
  MimallocHeap* heap_ = nullptr;
  void* thread_ = nullptr;              // That of `heap_`.
  std::atomic<void*> owner_ = nullptr;  // `thread_`, for as long as it may allocate.
};

}  // namespace spillway::heap
