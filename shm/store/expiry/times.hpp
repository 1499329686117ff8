#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>

#include "iouring/format/location.hpp"
#include "shm/os/host_clock.hpp"
#include "shm/store/transactions/lock.hpp"

// When a block was sealed, and when it expires. Both are by the wall clock, so that they keep their
// meaning through a reboot.
namespace spillway::store {

using iouring::kLastExpiry;

struct Times {
  std::uint32_t sealed_at = 0;   // Unix seconds.
  std::uint64_t expires_at = 0;  // Unix milliseconds, or 0 for never.

  bool operator==(const Times&) const = default;
};

inline std::uint64_t unix_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<Timeout>(now).count());
}

// For times in the segment that a change of the wall clock must not upset. It is the host's clock,
// as each time namespace has its own.
inline std::int64_t monotonic_ns(segment::Clock::time_point time = segment::Clock::now()) {
  return std::chrono::nanoseconds(time.time_since_epoch() - os::monotonic_offset()).count();
}

// Of a time in Unix milliseconds. 0 if the clock has been set back past it.
inline std::uint64_t seconds_since(std::uint64_t time) {
  return (std::max(unix_milliseconds(), time) - time) / 1000;
}

// Nothing for a time of 0.
inline std::optional<std::uint64_t> age_of(std::uint64_t time) {
  return time == 0 ? std::nullopt : std::optional(seconds_since(time));
}

// Of a block that is sealed now, and without a ttl expires at `inherited`. Only one with a ttl pays
// for the precise clock.
inline Times times_from_now(Timeout ttl = kForever, std::uint64_t inherited = 0) {
  const auto now = static_cast<std::uint32_t>(std::time(nullptr));
  if (ttl == kForever) return {now, inherited};
  return {now,
          std::min(unix_milliseconds() + static_cast<std::uint64_t>(ttl.count()), kLastExpiry)};
}

// Without the lock, first see that this process reaches the row in Table::kExpiries.
inline std::uint64_t expiry_of(const Segment& segment, Id id) {
  if (id >= segment.mapped_rows(Table::kExpiries)) return 0;
  return segment.expiries[id].load(std::memory_order_acquire);
}

// Of a sealed block. Without the lock, check afterwards that its state is unchanged.
inline Times times_of(const Segment& segment, Id id) {
  return {segment.entries[id].sealed_at, expiry_of(segment, id)};
}

}  // namespace spillway::store
