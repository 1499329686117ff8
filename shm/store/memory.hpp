#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"

// A block's charge in the ledger and its extent in the pool.
namespace spillway::store {

// How far ahead of eviction the coordinator writes, in bytes and in blocks.
inline constexpr std::uint64_t kWriteAheadBlocks = 32768;
inline std::uint64_t write_ahead_window(const segment::PoolControl& pool) {
  return std::min(pool.ledger.unified / 4, 64 * kMiB);
}
// Tells the coordinator, now and then, that a pool is filling with blocks that will need the disk.
void note_pressure(Locked& locked, Pool pool, std::uint64_t bytes, Id spared_group);

// Charges what the ledger has admitted, and places it or queues it for compaction. Commits.
Status take_memory(Locked& locked, Id id, std::uint64_t charge);
// For a draft whose bytes are on disk. Commits.
void give_up_memory(Locked& locked, Id id);

// Changes what a block is charged as storage. A rise must have been admitted by the ledger.
void set_charge(Locked& locked, Id id, std::uint64_t bytes);

// Gives a block or page an extent of its charge, or else queues it for compaction. A sealed block
// then waits for its read. Needs reserve_extents().
void place(Locked& locked, Id id);
// For one on the placement queue: whether it fits now, in `hole` if that is given.
bool retry_placement(Locked& locked, Id id, Id hole = kNil);
// Takes it off the placement queue. A draft keeps the extent it had, and that much of its charge.
void refuse_placement(Locked& locked, Id id);
// The same, and commits.
void cancel_placement(Locked& locked, Id id);

// Needs reserve_extents().
void shrink_memory(Locked& locked, Id id, std::uint64_t charge);
// Frees the extent and any storage charge, and ends a wait for placement or for a read.
void release_memory(Locked& locked, Id id);

}  // namespace spillway::store
