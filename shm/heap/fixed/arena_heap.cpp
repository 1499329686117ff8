#include "shm/heap/fixed/arena_heap.hpp"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <mutex>

namespace spillway::heap {

// The arenas of this process.
class ArenaHeaps {
 public:
  static constexpr int kMostHeaps = 64;  // The arenas of mimalloc 2.0.

  static ArenaHeaps& get() {
    static auto* const table = new ArenaHeaps;  // Never destroyed: a heap may be a static object.
    return *table;
  }

  std::mutex& mutex() { return mutex_; }

  // The smallest idle arena that is large enough, or a new one.
  Result<ArenaHeap*> find_idle(std::uint64_t size) {
    if (std::ranges::count(arena_heaps_, true, &ArenaHeap::in_use_) == kMostHeaps) {
      return Status(Code::kNoSpace,
                    "cannot create another task heap: this process has 64 of fixed size; keep "
                    "fewer at a time, or use heaps that grow");
    }
    ArenaHeap* best = nullptr;
    for (ArenaHeap& arena_heap : arena_heaps_) {
      if (arena_heap.in_use_) continue;
      if (arena_heap.thread_ == __builtin_thread_pointer()) arena_heap.destroy_heap_locked();
      const std::uint64_t capacity = arena_heap.arena_.capacity();
      if (arena_heap.heap_ != nullptr || !arena_heap.arena_.can_show(size)) continue;
      if (best == nullptr || capacity < best->arena_.capacity()) best = &arena_heap;
    }
    if (best != nullptr) return best;
    const auto arena = Arena::create(size);
    if (!arena) return arena.status();
    return &arena_heaps_.emplace_back(*arena);
  }

  // Runs before mimalloc's own clean-up, which would hand our memory to other threads' heaps.
  // What was allocated stays readable, since destroying a heap changes only its metadata.
  struct AtThreadExit {
    ~AtThreadExit() {
      const std::lock_guard lock(get().mutex_);
      for (ArenaHeap& arena_heap : get().arena_heaps_) {
        if (arena_heap.thread_ == __builtin_thread_pointer()) arena_heap.destroy_heap_locked();
      }
    }
  };

 private:
  ArenaHeaps() {
    ::pthread_atfork([] { get().before_fork(); }, [] { get().after_fork_in_parent(); },
                     [] { get().after_fork_in_child(); });
  }

  // The child will destroy this thread's heaps, but must not read them from our memory.
  void before_fork() {
    mutex_.lock();
    for (ArenaHeap& arena_heap : arena_heaps_) {
      if (arena_heap.thread_ == __builtin_thread_pointer()) arena_heap.arena_.save_headers();
    }
  }

  void after_fork_in_parent() {
    for (ArenaHeap& arena_heap : arena_heaps_) arena_heap.arena_.drop_headers();
    mutex_.unlock();
  }

  void after_fork_in_child() {
    for (ArenaHeap& arena_heap : arena_heaps_) {
      arena_heap.owner_ = nullptr;
      arena_heap.arena_.hide();
      // The other threads are gone, and a new one may be given the address of one of them.
      if (arena_heap.thread_ != __builtin_thread_pointer()) arena_heap.thread_ = nullptr;
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::deque<ArenaHeap> arena_heaps_;
};

Result<ArenaHeap*> ArenaHeap::acquire(std::span<std::byte> page) {
  static thread_local const ArenaHeaps::AtThreadExit at_thread_exit;
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  const auto idle = ArenaHeaps::get().find_idle(page.size());
  if (!idle) return idle.status();

  ArenaHeap& arena_heap = **idle;
  if (const Status shown = arena_heap.arena_.show(page); !shown) return shown;
  arena_heap.heap_ = arena_heap.arena_.new_heap(page.size());
  if (arena_heap.heap_ == nullptr) {
    arena_heap.arena_.hide();
    return Status(Code::kNoMemory, "mimalloc found no private memory for a task heap's metadata");
  }
  arena_heap.in_use_ = true;
  arena_heap.thread_ = __builtin_thread_pointer();
  arena_heap.owner_ = arena_heap.thread_;
  return &arena_heap;
}

void ArenaHeap::release() {
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  hide_locked();
  arena_.unmap_joined();
  in_use_ = false;
}

bool ArenaHeap::showing() const {
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  return arena_.showing();
}

void ArenaHeap::hide() {
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  hide_locked();
}

void* ArenaHeap::allocate_joined(std::uint64_t size, std::uint64_t alignment) {
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  return own_heap() != nullptr ? arena_.allocate_joined(heap_, size, alignment) : nullptr;
}

void ArenaHeap::free_locking(void* pointer) {
  // The lock keeps the heap's thread from destroying it meanwhile.
  const std::lock_guard lock(ArenaHeaps::get().mutex());
  if (!contains(pointer)) return arena_.free_joined(pointer, owner_ != nullptr);
  if (owner_ != nullptr) Mimalloc::get()->free(pointer);
}

void ArenaHeap::hide_locked() {
  owner_ = nullptr;
  if (thread_ == __builtin_thread_pointer()) destroy_heap_locked();
  if (thread_ != nullptr) arena_.save_headers();
  arena_.hide();
}

void ArenaHeap::destroy_heap_locked() {
  owner_ = nullptr;
  Mimalloc::get()->heap_destroy(heap_);
  heap_ = nullptr;
  thread_ = nullptr;
}

}  // namespace spillway::heap
