#include "shm/heap/lease.hpp"

#include <pthread.h>

#include <bit>
#include <deque>
#include <mutex>

namespace spillway::heap {

// The windows of this process.
class LeaseTable {
 public:
  static LeaseTable& get() {
    static auto* const table = new LeaseTable;  // Never destroyed: a heap may be a static object.
    return *table;
  }

  std::mutex& mutex() { return mutex_; }

  // The smallest idle window that is large enough, or a new one.
  Result<Lease*> find_idle(std::uint64_t size) {
    Lease* best = nullptr;
    for (Lease& lease : leases_) {
      if (lease.in_use_) continue;
      if (lease.thread_ == __builtin_thread_pointer()) lease.destroy_heap_locked();
      const std::uint64_t capacity = lease.window_.capacity();
      if (lease.heap_ != nullptr || capacity < size) continue;
      if (best == nullptr || capacity < best->window_.capacity()) best = &lease;
    }
    if (best != nullptr) return best;
    const auto window = Window::create(std::bit_ceil(size));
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
    ::pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                     [] { get().after_fork_in_child(); });
  }

  void after_fork_in_child() {
    for (Lease& lease : leases_) {
      lease.hide_locked();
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
  if (thread_ == __builtin_thread_pointer()) destroy_heap_locked();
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

void Lease::free_from_other_thread(void* pointer) {
  // The lock keeps the heap's thread from destroying it meanwhile.
  const std::lock_guard lock(LeaseTable::get().mutex());
  if (owner_ != nullptr) mimalloc()->free(pointer);
}

void Lease::hide_locked() {
  owner_ = nullptr;
  window_.hide();
}

void Lease::destroy_heap_locked() {
  owner_ = nullptr;
  mimalloc()->heap_destroy(heap_);
  heap_ = nullptr;
  thread_ = nullptr;
}

}  // namespace spillway::heap
