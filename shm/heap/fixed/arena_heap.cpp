#include "shm/heap/fixed/arena_heap.hpp"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <mutex>

namespace spillway::heap {

// The windows of this process.
class LeaseTable {
 public:
  static constexpr int kMostHeaps = 64;  // The arenas of mimalloc 2.0.

  static LeaseTable& get() {
    static auto* const table = new LeaseTable;  // Never destroyed: a heap may be a static object.
    return *table;
  }

  std::mutex& mutex() { return mutex_; }

  // The smallest idle window that is large enough, or a new one.
  Result<Lease*> find_idle(std::uint64_t size) {
    if (std::ranges::count(leases_, true, &Lease::in_use_) == kMostHeaps) {
      return Status(Code::kNoSpace,
                    "cannot create another task heap: this process has 64 of fixed size; keep "
                    "fewer at a time, or use heaps that grow");
    }
    Lease* best = nullptr;
    for (Lease& lease : leases_) {
      if (lease.in_use_) continue;
      if (lease.thread_ == __builtin_thread_pointer()) lease.destroy_heap_locked();
      const std::uint64_t capacity = lease.window_.capacity();
      if (lease.heap_ != nullptr || !lease.window_.can_show(size)) continue;
      if (best == nullptr || capacity < best->window_.capacity()) best = &lease;
    }
    if (best != nullptr) return best;
    const auto window = Window::create(size);
    if (!window) return window.status();
    return &leases_.emplace_back(*window);
  }

  // Runs before mimalloc's own clean-up, which would hand our memory to other threads' heaps.
  // What was allocated stays readable, since destroying a heap changes only its books.
  struct AtThreadExit {
    ~AtThreadExit() {
      const std::lock_guard lock(get().mutex_);
      for (Lease& lease : get().leases_) {
        if (lease.thread_ == __builtin_thread_pointer()) lease.destroy_heap_locked();
      }
    }
  };

 private:
  LeaseTable() {
    ::pthread_atfork([] { get().before_fork(); }, [] { get().after_fork_in_parent(); },
                     [] { get().after_fork_in_child(); });
  }

  // The child will destroy this thread's heaps, but must not read them from our memory.
  void before_fork() {
    mutex_.lock();
    for (Lease& lease : leases_) {
      if (lease.thread_ == __builtin_thread_pointer()) lease.window_.save_headers();
    }
  }

  void after_fork_in_parent() {
    for (Lease& lease : leases_) lease.window_.drop_headers();
    mutex_.unlock();
  }

  void after_fork_in_child() {
    for (Lease& lease : leases_) {
      lease.owner_ = nullptr;
      lease.window_.hide();
      // The other threads are gone, and a new one may be given the address of one of them.
      if (lease.thread_ != __builtin_thread_pointer()) lease.thread_ = nullptr;
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::deque<Lease> leases_;
};

Result<Lease*> Lease::acquire(std::span<std::byte> page) {
  static thread_local const LeaseTable::AtThreadExit at_thread_exit;
  const std::lock_guard lock(LeaseTable::get().mutex());
  const auto idle = LeaseTable::get().find_idle(page.size());
  if (!idle) return idle.status();

  Lease& lease = **idle;
  if (const Status shown = lease.window_.show(page); !shown) return shown;
  lease.heap_ = lease.window_.new_heap(page.size());
  if (lease.heap_ == nullptr) {
    lease.window_.hide();
    return Status(Code::kNoMemory, "mimalloc found no private memory for a task heap's books");
  }
  lease.in_use_ = true;
  lease.thread_ = __builtin_thread_pointer();
  lease.owner_ = lease.thread_;
  return &lease;
}

void Lease::release() {
  const std::lock_guard lock(LeaseTable::get().mutex());
  hide_locked();
  window_.unmap_joined();
  in_use_ = false;
}

bool Lease::showing() const {
  const std::lock_guard lock(LeaseTable::get().mutex());
  return window_.showing();
}

void Lease::hide() {
  const std::lock_guard lock(LeaseTable::get().mutex());
  hide_locked();
}

void* Lease::allocate_joined(std::uint64_t size, std::uint64_t alignment) {
  const std::lock_guard lock(LeaseTable::get().mutex());
  return own_heap() != nullptr ? window_.allocate_joined(heap_, size, alignment) : nullptr;
}

void Lease::free_locking(void* pointer) {
  // The lock keeps the heap's thread from destroying it meanwhile.
  const std::lock_guard lock(LeaseTable::get().mutex());
  if (!contains(pointer)) return window_.free_joined(pointer, owner_ != nullptr);
  if (owner_ != nullptr) Mimalloc::get()->free(pointer);
}

void Lease::hide_locked() {
  owner_ = nullptr;
  if (thread_ == __builtin_thread_pointer()) destroy_heap_locked();
  if (thread_ != nullptr) window_.save_headers();
  window_.hide();
}

void Lease::destroy_heap_locked() {
  owner_ = nullptr;
  Mimalloc::get()->heap_destroy(heap_);
  heap_ = nullptr;
  thread_ = nullptr;
}

}  // namespace spillway::heap
