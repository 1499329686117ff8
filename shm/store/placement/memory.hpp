#pragma once

#include <cstdint>

#include "shm/store/transactions/lock.hpp"

// A block's charge in the ledger and its extent in the pool.
namespace spillway::store {

// How far ahead of eviction the coordinator writes, in bytes and in blocks.
inline constexpr std::uint64_t kWriteBehindBlocks = alloc::ColdList::kCapacity / 2;
inline std::uint64_t write_behind_bytes(const segment::PoolControl& pool) {
  return std::min(pool.ledger.unified / 4, 64 * kMiB);
}
// Tells the coordinator, now and then, that a pool is filling with blocks that will need the disk.
void note_pressure(Locked& locked, Pool pool, std::uint64_t bytes, Id exempt_group,
                   std::uint64_t blocks = 1);

// Gives a draft or page `charge` bytes in all, which the ledger must admit, or else queues it for
// compaction.
void take_memory(Locked& locked, Id id, std::uint64_t charge);
// The same for a block on disk, which then waits for its read. If the caller is to do that and the
// block comes to Place::kReading, see restores.hpp.
enum class Reader : std::uint8_t { kCaller, kAnyone };
void start_restore(Locked& locked, Id id, Reader reader);
// For a draft that needs its memory no more.
void give_up_memory(Locked& locked, Id id);

// The rest is for a row that awaits placement.
std::uint64_t wanted_size(const Segment& segment, Id id);
// It may have the hole in compaction's reserved range.
ExtentId find_hole_or_reserved(const Locked& locked, Pool pool, std::uint64_t size);
ExtentId find_hole_for(const Locked& locked, Id id);
// Whether it fits now. A growing draft must fit where it is.
bool retry_placement(Locked& locked, Id id);
// A growing draft keeps the extent that it had, and that much of its charge.
void refuse_placement(Locked& locked, Id id);

}  // namespace spillway::store
