#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>

#include "shm/segment/sync/fork_depth.hpp"
#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::segment {

using Clock = std::chrono::steady_clock;

// How long a caller will wait, and what can cut that short.
struct WaitLimit {
  Timeout timeout = kDefaultTimeout;
  const std::function<bool()>* interrupted = nullptr;
};

// What is left of a wait. One that is used up keeps 1 ms, so that a miss still times out.
inline Timeout rest_of(Timeout wait, Timeout waited) {
  return wait <= Timeout::zero() ? Timeout::zero() : std::max(wait - waited, Timeout(1));
}

class Deadline {
 public:
  // The longest sleep between looks at the world: it covers a waker that was killed.
  static constexpr auto kSlice = std::chrono::milliseconds(100);

  explicit Deadline(const WaitLimit& wait_limit) : wait_limit_(wait_limit) {}

  void restart() { started_ = Clock::now(); }
  bool passed() const { return left() <= Clock::duration::zero(); }
  Clock::duration next_slice() const { return std::clamp<Clock::duration>(left(), {}, kSlice); }

  // The hook may be slow, so it is asked at most twice a slice. That is counted by thread, as one
  // long call can be made of many short waits.
  bool interrupted() const {
    return wait_limit_.interrupted != nullptr && Clock::now() - asked_ >= kSlice / 2 &&
           interrupted_now();
  }
  // A child that the hook forks must not carry on with its parent's call.
  bool interrupted_now() const {
    if (wait_limit_.interrupted == nullptr) return false;
    asked_ = Clock::now();
    const std::uint32_t depth = fork_depth();
    return (*wait_limit_.interrupted)() || fork_depth() != depth;
  }
  static Status interruption() { return {Code::kInterrupted, "the wait was interrupted"}; }

  Status timed_out(const std::string& waiting_for) const {
    return {Code::kTimedOut, "timed out after " + std::to_string(wait_limit_.timeout.count()) +
                                 " ms waiting for " + waiting_for};
  }

 private:
  Clock::duration left() const {
    constexpr Timeout kCentury = std::chrono::hours(24 * 365 * 100);  // Fits in nanoseconds.
    return std::clamp(wait_limit_.timeout, {}, kCentury) - (Clock::now() - started_);
  }

  WaitLimit wait_limit_;
  Clock::time_point started_ = Clock::now();
  static inline thread_local Clock::time_point asked_;
};

}  // namespace spillway::segment
