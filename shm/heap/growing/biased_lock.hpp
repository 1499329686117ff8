#pragma once

#include <atomic>

namespace spillway::heap {

// A lock that costs its one owner thread two plain stores, and anyone else a system call. While it
// is closed the owner takes a mutex instead, under which alone it is opened and closed.
//
// The owner stores `inside_` and loads `open_`, and close() does the reverse. membarrier() puts the
// barrier that this needs into the owner's instructions only when someone closes.
class BiasedLock {
 public:
  // Whether biased locks can open in this process. If not, they are only slower.
  static bool prepare();

  // The owner must not block before it leaves. After a refusal it need not leave.
  bool enter() {
    inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (open_.load(std::memory_order_acquire)) [[likely]]
      return true;
    leave();
    return false;
  }
  // Release: whoever closes sees all that was done inside.
  void leave() { inside_.store(false, std::memory_order_release); }

  bool is_open() const { return open_.load(std::memory_order_relaxed); }
  void open() { open_.store(true, std::memory_order_relaxed); }
  // Returns once the owner is outside. False if the kernel refuses the barrier, for lack of memory
  // or under a filter installed since prepare(): the owner may then be in one last call.
  [[nodiscard]] bool close() noexcept;
  // For the owner itself, or when it is gone.
  void close_unattended() { open_.store(false, std::memory_order_relaxed); }

 private:
  std::atomic<bool> inside_ = false;
  std::atomic<bool> open_ = false;
};

}  // namespace spillway::heap
