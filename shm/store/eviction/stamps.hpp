#pragma once

#include <cstdint>

#include "shm/store/transactions/lock.hpp"

// When each block was last used.
namespace spillway::store {

// The ceiling rises in steps of so many ticks, about a millisecond, so that it is seldom written.
inline constexpr std::uint64_t kCeilingStep = std::uint64_t{1} << 21U;

// The TSC, plus what it has lost: it restarts after some suspends. One that is too far below the
// ceiling has jumped back, and the offset makes up for that before anything is stamped.
inline std::uint64_t stamp_from_tsc(segment::StampClock& clock, std::uint64_t (*read_tsc)()) {
  for (;;) {
    // The TSC last, so that a pause between these does not pass for a jump.
    std::uint64_t ceiling = clock.ceiling.load(std::memory_order_acquire);
    std::uint64_t offset = clock.tsc_offset.load(std::memory_order_acquire);
    const std::uint64_t stamp = read_tsc() + offset;
    const std::uint64_t below = ceiling - stamp;
    if (below < 2 * kCeilingStep) [[likely]]
      return stamp;
    if (stamp > ceiling) {
      if (clock.ceiling.compare_exchange_weak(ceiling, stamp + kCeilingStep)) return stamp;
    } else {
      clock.tsc_offset.compare_exchange_weak(offset, offset + below);
    }
  }
}

// Rises across all processes. The TSC needs hardly any shared write, so gets scale; it is used only
// where the kernel itself trusts it.
inline std::uint64_t next_stamp(const Segment& segment) {
  segment::StampClock& clock = segment.control.stamp_clock;
#if defined(__x86_64__)
  if (segment.shape.stamps_from_tsc != 0)
    return stamp_from_tsc(clock, []() -> std::uint64_t { return __builtin_ia32_rdtsc(); });
#endif
  return clock.ceiling.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Needs no lock.
inline void touch(const Segment& segment, Id id) {
  segment.stamps[id].store(next_stamp(segment), std::memory_order_relaxed);
}

}  // namespace spillway::store
