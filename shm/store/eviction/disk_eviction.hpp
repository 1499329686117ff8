#pragma once

#include "shm/store/transactions/lock.hpp"

// Dropping blocks that are on disk, for a store that evicts when it is full.
namespace spillway::store {

inline bool evicts_when_full(const Segment& segment) {
  return segment.control.statistics.disk.evict_when_full != 0;
}

// The least recently used of the unowned blocks that have a disk copy.
struct ColdOnDisk {
  std::vector<Id> ids;        // The coldest first.
  std::uint64_t horizon = 0;  // One with a later stamp has been used since.
  bool complete = false;      // There were no others.
};
// Unlocks while it looks at every block.
Result<ColdOnDisk> list_cold_on_disk(Lock& lock, std::size_t wanted,
                                     const segment::WaitLimit& wait_limit);

// Whether a listed block is still as cold, and nobody is using it.
bool can_evict_from_disk(const Locked& locked, const ColdOnDisk& list, Id id);
// Removes such a block, from memory too. False if a reader got there first.
bool evict_from_disk(Locked& locked, Id id);

// For a full directory: evicts a few of the coldest, and says whether there were any. Their rows
// are free once the coordinator has taken their copies.
Result<bool> evict_rows_from_disk(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
