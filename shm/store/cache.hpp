#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"

// The sealed blocks that are in memory: their tallies, and their order of use.
namespace spillway::store {

// Rises across all processes. The TSC needs no shared write, so gets scale; it is used only where
// the kernel itself trusts it.
inline std::uint64_t next_stamp(const Segment& segment) {
#if defined(__x86_64__)
  if (segment.shape.stamps_from_tsc != 0) return __builtin_ia32_rdtsc();
#endif
  return segment.control.use_counter.fetch_add(1, std::memory_order_relaxed) + 1;
}

// Needs no lock: the evictor refiles a block when it finds the stamp newer than the filing.
inline void touch(const Segment& segment, Id id) {
  segment.stamps[id].store(next_stamp(segment), std::memory_order_relaxed);
}

alloc::Lru lru_of(const Segment& segment, Pool pool);

// As the most recently used.
void enter_cache(Locked& locked, Id id);
void leave_cache(Locked& locked, Id id);
void refile(Locked& locked, Id id);
// A pinned block leaves the order until its last unpin, so that no eviction passes it twice.
void park(Locked& locked, Id id);
void unpark(Locked& locked, Id id);

}  // namespace spillway::store
