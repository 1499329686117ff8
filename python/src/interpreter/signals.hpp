#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <span>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

// Letting Python's signal handlers run during a long call, and end it. Nothing here needs the GIL.
namespace spillway::python {

// Runs the handlers that are due, and says whether this thread's call is to end. A handler's
// exception stays pending until check() finds it.
bool interrupted();

// While it lives, interrupted() on this thread also follows `*flag`, which the GIL guards.
class InterruptedBy {
 public:
  explicit InterruptedBy(const bool* flag);
  InterruptedBy(const InterruptedBy&) = delete;
  InterruptedBy& operator=(const InterruptedBy&) = delete;
  ~InterruptedBy();

 private:
  const bool* outer_;
};

// Work in memory, for which the client never waits and so never asks interrupted().
class LongWork {
 public:
  // Large enough for memcpy to bypass the caches, and done in some tens of milliseconds.
  static constexpr std::size_t kStep = 32 * kMiB;

  // Calls `step` with each part of `bytes`, until one fails or the call is interrupted.
  template <typename Byte, typename Step>
  Status in_steps(std::span<Byte> bytes, const Step& step) {
    while (!bytes.empty()) {
      const auto part = bytes.first(std::min(bytes.size(), kStep));
      if (Status done = step(part); !done) return done;
      if (Status asked = between_steps(); !asked) return asked;
      bytes = bytes.subspan(part.size());
    }
    return {};
  }
  Status copy(std::span<const std::byte> from, std::byte* to);
  Status between_steps() { return ask_after(kBetweenSteps); }
  // A seal cannot be taken back, so a signal that came during the work is heard before it.
  Status before_seal() { return ask_after(kBeforeSeal); }

 private:
  using Clock = std::chrono::steady_clock;
  // Asking takes the GIL, for which a busy thread can keep us waiting 5 ms.
  static constexpr std::chrono::milliseconds kBetweenSteps{50};
  static constexpr std::chrono::milliseconds kBeforeSeal{2};

  Status ask_after(Clock::duration interval);

  Clock::time_point asked_ = Clock::now();
};

}  // namespace spillway::python
