#pragma once

#include "shm/store/transactions/lock.hpp"

// Moving one block, for the coordinator: begin, copy, finish. Readers of the block wait meanwhile.
namespace spillway::store {

// Points compaction at the hole below `cursor`, and keeps everyone else's allocations out of it and
// out of `reserved`. kNone ends that. While a block slides, the reserved range must stay.
void set_reserved_range(Locked& locked, Pool pool, ExtentId cursor, alloc::Range reserved);

// Each is for a block in memory or a growing draft, and false if a view got there first.

// Across the hole beside it, which must be in the reserved range.
bool begin_slide(Locked& locked, Id id, bool upward);
// To the hole below `upper`, which fits `size`, its own size or more.
bool begin_move(Locked& locked, Id id, ExtentId upper, std::uint64_t size);

// Copies and finishes the move under way, if there is one, also one that a dead coordinator left.
// It unlocks to copy all but a small block.
Status complete_move(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
