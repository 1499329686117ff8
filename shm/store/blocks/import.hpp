#pragma once

#include "iouring/format/location.hpp"
#include "shm/store/blocks/blocks.hpp"

// Entering what was stored elsewhere in the books of a store that nobody uses yet.
namespace spillway::store {

struct Arrival {
  NewBlock block;
  std::uint64_t length = 0;
  TypeTag type = kRawBytes;
  bool in_memory = false;
  bool staged = false;     // Its memory is in no pool.
  iouring::Location copy;  // A block that is not in memory must have one.
  Times times = {};        // With no time of its seal, it counts as sealed now.
};

struct GroupArrival {
  std::string_view name;
  Level level = Level::kNone;
  std::uint64_t expected_blocks = 0;
  std::uint64_t lost_blocks = 0;
  std::uint64_t lease_ends = 0;  // As in segment::Group.
};

// Seals the block and returns its row; the caller then fills its extent. It evicts nothing. Fails
// with kAlreadyExists, with kNoMemory if its pool has no room, and as grow() does.
Result<Id> enter_block(Lock& lock, const Arrival& arrival);
// After the group's blocks, each of which sets its level.
Status enter_group(Lock& lock, const GroupArrival& arrival);
// After all blocks, each of which counts as a put.
void enter_totals(Locked& locked, std::uint64_t puts, std::uint64_t evictions, std::uint64_t drops);

}  // namespace spillway::store
