#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace spillway::segment {

// A futex word: a count of notifications above a bit that says someone listens. It keeps no record
// of who waits, so a killed waiter costs one needless wake-up and blocks nobody.
//
// A waiter arms, tests its condition, and waits. A notifier makes the condition true, and notifies.
// It does so by a sequentially consistent store, or has a barrier in between, so one sees the
// other.
class Signal {
 public:
  std::uint32_t arm() {
    const std::uint32_t armed = word_.fetch_or(kArmed) | kArmed;
    std::atomic_thread_fence(std::memory_order_seq_cst);  // The condition may be a relaxed load.
    return armed;
  }
  std::uint32_t token() const { return word_.load(); }
  static bool notified_between(std::uint32_t earlier, std::uint32_t later) {
    return (earlier | kArmed) != (later | kArmed);
  }

  // Returns at once if the word is no longer `token`, and may return early.
  void wait(std::uint32_t token, std::chrono::nanoseconds limit);
  void wait(std::uint32_t token);
  // Says whether `ready` came to hold in time.
  template <typename Ready>
  bool wait_until(std::chrono::steady_clock::time_point limit, const Ready& ready) {
    for (std::uint32_t armed = arm(); !ready(); armed = arm()) {
      const auto left = limit - std::chrono::steady_clock::now();
      if (left.count() <= 0) return false;
      wait(armed, left);
    }
    return true;
  }

  // No system call unless someone listens. Says whether anyone did.
  bool notify() {
    const bool armed = (word_.load() & kArmed) != 0;
    if (armed) wake_all();
    return armed;
  }
  void wake_all();

 private:
  static constexpr std::uint32_t kArmed = 1;
  std::atomic<std::uint32_t> word_;
};

}  // namespace spillway::segment
