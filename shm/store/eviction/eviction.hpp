#pragma once

#include <cstdint>

#include "shm/store/directory/name.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

// Spark's eviction: the least recently used blocks that are unpinned and outside the exempt group,
// enough of them to free `need` bytes, or none.
struct EvictionRequest {
  Pool pool = Pool::kOnHeap;
  Id exempt_group = kNil;
  std::uint64_t need = 0;  // 0 asks for one victim, of any size.
  // The extent that the room is for, until it is known that one can be had.
  std::uint64_t extent = 0;
  // Evicts nothing if this name is in use. It is looked up late, while its rows are being fetched.
  const Name* unless_taken = nullptr;
  // Flags of alloc::EvictionFlags that victims must have. With any, the order is no longer Spark's.
  std::uint32_t kind = 0;
  bool counted = false;  // Enough is known to be unpinned, so it may go a batch at a time.
  bool in_a_storm =
      false;  // Readers use blocks faster than they can be listed: take the list as it is.
};

struct EvictionOutcome {
  enum class Kind : std::uint8_t {
    kDone,
    kTooFew,
    // After these, do what they say, which unlocks, and ask again.
    kPause,        // It has done as much as one hold of the lock may.
    kRebuild,      // The lists of cold blocks are spent.
    kCountPins,    // It takes more than a batch: see whether that much is unpinned.
    kFindRoom,     // No hole would fit the extent: see whether obstacles leave room for it.
    kAwaitVictim,  // One is being written or moved.
  };

  Kind kind = Kind::kDone;
  Id victim = kNil;  // The last of those to wait for.
  // Its copy as it was found. A write has been queued if there was none, or it had failed.
  segment::Copy found = segment::Copy::kPresent;
};

EvictionOutcome evict(Locked& locked, const EvictionRequest& request);
// For kRebuild. `rebuilds` counts those that this request has had since it last evicted.
Status rebuild_for(Lock& lock, const EvictionRequest& request, int rebuilds,
                   const segment::WaitLimit& wait_limit);
// Takes no lock.
bool still_busy(const Segment& segment, Id victim);

// For compaction's last resort: evicts this block, whatever its age.
enum class Ousting : std::uint8_t { kDone, kBeingWritten, kImpossible };
Ousting oust(Locked& locked, Id id);

}  // namespace spillway::store
