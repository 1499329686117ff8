#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::bench {

// The same in every process of the machine.
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

inline double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

inline std::uint64_t whole_nanoseconds(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(time).count());
}

inline double mib_per_second(std::uint64_t bytes, Duration time) {
  return static_cast<double>(bytes) / static_cast<double>(kMiB) / seconds(time);
}

struct Timing {
  std::uint64_t operations = 0;
  Duration elapsed = {};

  double nanoseconds_each() const {
    return seconds(elapsed) * 1e9 / static_cast<double>(operations);
  }
};

// One worker's part of a timed phase.
struct Stint {
  std::uint64_t operations = 0;
  Clock::time_point begin = Clock::now();
  Clock::time_point end = {};
};

// From the first worker's start to the last one's end, so time spent off the CPU counts.
inline Timing together(std::span<const Stint> stints) {
  Timing timing;
  for (const Stint& stint : stints) timing.operations += stint.operations;
  timing.elapsed = std::ranges::max(stints, {}, &Stint::end).end -
                   std::ranges::min(stints, {}, &Stint::begin).begin;
  return timing;
}

// A workload has no figure to give once anything has gone wrong, so every failure throws Error.
[[noreturn]] inline void fail(Code code, std::string message) {
  throw Error(Status(code, std::move(message)));
}

}  // namespace spillway::bench
