#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"

// When each block was last used.
namespace spillway::store {

// Rises across all processes. The TSC needs no shared write, so gets scale; it is used only where
// the kernel itself trusts it.
inline std::uint64_t next_stamp(const Segment& segment) {
#if defined(__x86_64__)
  if (segment.shape.stamps_from_tsc != 0) return __builtin_ia32_rdtsc();
#endif
  return segment.control.use_counter.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Needs no lock.
inline void touch(const Segment& segment, Id id) {
  segment.stamps[id].store(next_stamp(segment), std::memory_order_relaxed);
}

}  // namespace spillway::store
