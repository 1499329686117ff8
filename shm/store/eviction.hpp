#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"

// Each of these commits, a block at a time.
namespace spillway::store {

struct EvictionOutcome {
  bool done = false;
  // If set, nothing more was evicted because this victim, the last of any such, is being written or
  // moved. Unlock, wait for it, and ask again.
  Id wait_for = kNil;
  bool write_failed = false;  // A victim's last write failed, and has been queued again.
};

// Spark's eviction: the least recently used blocks that are unpinned and outside `spared_group`,
// enough of them to free `need` bytes, or none.
EvictionOutcome evict(Locked& locked, Pool pool, std::uint64_t need, Id spared_group);
// Takes no lock.
bool still_busy(const Segment& segment, Id victim);

// Frees a row of the directory by dropping the coldest block with no disk level, if there is one.
bool drop_one_block(Locked& locked, Id spared_group);

// Queues writes for the blocks that eviction will come to next.
void write_ahead(Locked& locked, Pool pool);

}  // namespace spillway::store
