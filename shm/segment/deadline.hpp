#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::segment {

using Clock = std::chrono::steady_clock;

// How long a caller will wait, and what can cut that short.
struct Patience {
  Timeout limit = kDefaultTimeout;
  const std::function<bool()>* interrupted = nullptr;
};

class Deadline {
 public:
  // The longest sleep between looks at the world: it covers a waker that was killed.
  static constexpr auto kSlice = std::chrono::milliseconds(100);

  explicit Deadline(const Patience& patience) : patience_(patience) {}

  void restart() { started_ = Clock::now(); }
  bool passed() const { return left() <= Clock::duration::zero(); }
  Clock::duration next_slice() const { return std::clamp<Clock::duration>(left(), {}, kSlice); }

  // Asks at most once a slice, as the hook may be slow.
  bool interrupted() {
    if (patience_.interrupted == nullptr || Clock::now() - asked_ < kSlice / 2) return false;
    asked_ = Clock::now();
    return (*patience_.interrupted)();
  }
  static Status interruption() { return {Code::kInterrupted, "the wait was interrupted"}; }

  Status timed_out(const std::string& waiting_for) const {
    return {Code::kTimedOut, "timed out after " + std::to_string(patience_.limit.count()) +
                                 " ms waiting for " + waiting_for};
  }

 private:
  Clock::duration left() const {
    constexpr Timeout kCentury = std::chrono::hours(24 * 365 * 100);  // Fits in nanoseconds.
    return std::clamp(patience_.limit, {}, kCentury) - (Clock::now() - started_);
  }

  Patience patience_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point asked_ = started_;
};

}  // namespace spillway::segment
