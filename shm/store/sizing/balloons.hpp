#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "shm/store/transactions/lock.hpp"

// The memory behind a pool. All of its arena is backed but for *balloons*: extents of whole huge
// pages, which cannot move. So the allocator hands out only backed memory without knowing of this.
namespace spillway::store {

inline std::uint64_t top_of(const Segment& segment, Pool pool) {
  return segment.extents[segment::top_row(pool)].extent.start;
}
// What the allocator has. These take no lock.
inline std::uint64_t backed_bytes(const Segment& segment, Pool pool) {
  const std::uint64_t length = top_of(segment, pool) - segment.mapped_arena(pool).offset;
  return length - std::min<std::uint64_t>(length, segment.pool(pool).ballooned);
}
// Whether a request that finds no range may have one beyond the pool's size, which is then made up
// for elsewhere. A size that was given is kept to, unless balloons cut its arena up.
inline bool can_overreach(const Segment& segment, Pool pool) {
  return segment.pool(pool).given == alloc::kSelfSizing || segment.pool(pool).ballooned != 0;
}

// A balloon, or the addresses above the arena's top.
struct Gap {
  Id row;
  alloc::Range range;
};
std::vector<Gap> balloons_of(const Segment& segment, Pool pool);

struct Growth {
  Pool pool;
  std::uint64_t limit;       // Of backed_bytes().
  std::uint64_t extent = 0;  // If not 0, it goes only so far as to make a hole for this.
};
// Takes one step, and unlocks for that. False if there is none to take. Fails with kNoSpace, with
// the lock held, if the machine cannot spare all that is still needed.
Result<bool> back_more(Lock& lock, const Growth& growth, const segment::WaitLimit& wait_limit);

// The rest is for the coordinator.

struct Release {
  Pool pool;
  std::uint64_t bytes;  // At most, but for the rest of a huge page.
  // A smaller hole is taken only at the top or beside a balloon, where that cuts nothing up.
  std::uint64_t least_hole;
  // Whether a range is still being read, though its blocks have gone.
  std::function<bool(alloc::Range)> is_in_use;
};
// In whole huge pages, and with the rest of one that is all there is above a balloon.
std::uint64_t free_at_the_top(const Locked& locked, Pool pool);
// Gives free memory back to the machine, and unlocks for that. Returns how much.
Result<std::uint64_t> release_memory(Lock& lock, const Release& release,
                                     const segment::WaitLimit& wait_limit);
// Gives back what a process had backed and not yet recorded, or the reverse, when it was killed.
Status release_strays(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
