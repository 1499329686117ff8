#pragma once

#include "iouring/format/location.hpp"
#include "shm/store/blocks/blocks.hpp"

// Entering what was stored elsewhere in the metadata of a store that nobody uses yet.
namespace spillway::store {

struct ImportedBlock {
  NewBlock block;
  std::uint64_t length = 0;
  TypeTag type = kRawBytes;
  bool in_memory = false;
  bool staged = false;     // Its memory is in no pool.
  iouring::Location copy;  // A block that is not in memory must have one.
  Times times = {};        // With no time of its seal, it counts as sealed now.
};

struct ImportedGroup {
  std::string_view name;
  Level level = Level::kNone;
  std::uint64_t expected_blocks = 0;
  std::uint64_t lost_blocks = 0;
  std::uint64_t lease_ends = 0;  // As in segment::Group.
};

// Seals the block and returns its row; the caller then fills its extent. It evicts nothing. Fails
// with kAlreadyExists, with kNoMemory if its pool has no room, and as grow() does.
Result<Id> import_block(Lock& lock, const ImportedBlock& imported);
// After the group's blocks, each of which sets its level.
Status import_group(Lock& lock, const ImportedGroup& imported);
// After all blocks, each of which counts as a put.
void enter_totals(Locked& locked, std::uint64_t puts, std::uint64_t evictions, std::uint64_t drops);

}  // namespace spillway::store
