#pragma once

#include <optional>

#include "shm/store/transactions/lock.hpp"

// Reading a block back into its extent. Whoever wants it first does that, without the lock, and has
// it noted in its slot meanwhile: if it dies, the block is on disk as before.
namespace spillway::store {

class ReadBatch;

// For a block in Place::kAwaitingRead. False if this slot has too many under way.
bool take_read(Locked& locked, Id id);
// For a block that the caller has taken, or got from start_restore(). It unlocks, reads, and ends
// unlocked. After a failure the block is on disk as before, or lost if its copy is damaged.
Status restore(Lock& lock, Id id, const segment::WaitLimit& wait_limit, Timeout for_the_lock,
               ReadBatch* batch = nullptr);
// For a block that the caller has taken and read by itself. After a failure it is on disk as
// before.
void finish_restore(Locked& locked, Id id, bool succeeded);

// The slot that is reading it into a pool. Needs no lock.
std::optional<Id> reader_of(const Segment& segment, Id id);
// For a slot whose process has died.
void give_up_reads(Locked& locked, Id slot);
// Those whose readers could not get the lock again.
void give_up_abandoned_reads(Locked& locked);

}  // namespace spillway::store
