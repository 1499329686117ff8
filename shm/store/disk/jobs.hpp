#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "iouring/format/location.hpp"
#include "shm/store/transactions/lock.hpp"

// The segment's side of the coordinator's disk work. The queues are in the segment, so a successor
// carries on.
namespace spillway::store {

using iouring::Location;

Location disk_copy_of(const BlockEntry& entry);
// For a candidate for eviction that has none. Does nothing if one is on its way.
void request_copy(Locked& locked, Id id);
void set_disk_copy(Locked& locked, Id id, const Location& copy);

// The next block to write, now marked as under way, or kNil.
Id take_write(Locked& locked);
// For a block still in Copy::kWriting, or one that was kept. No copy means that the write failed.
void finish_write(Locked& locked, Id id, const std::optional<Location>& copy);
void repeat_write(Locked& locked, Id id);
// Frees the entry first: after a crash, the successor gives back what nothing refers to.
std::optional<Location> take_discard(Locked& locked);

// For a block in memory whose copy cannot be relied on. It is written again.
void lose_copy(Locked& locked, Id id);

// For a new coordinator.
// It ends unlocked.
Result<std::vector<Location>> all_disk_copies(Lock& lock, const segment::WaitLimit& wait_limit);
// Only once the last one's I/O can no longer land.
Status requeue_interrupted_jobs(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
