#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"
#include "shm/store/name.hpp"

// A block's life: draft, sealed, doomed, discarded, free.
namespace spillway::store {

// Needs a reserved row of blocks.
Id take_entry(Locked& locked, Phase phase, Pool pool, Id holder);
void free_entry(Locked& locked, Id id);

// Reserves a name for this slot, with no memory yet. Needs a reserved row of blocks. Commits.
Result<Id> open_draft(Locked& locked, const Name& name, std::string_view group, Level level,
                      bool owned);
// The draft's bytes are in memory or on disk. Fails with kAlreadyExists if a
// block of its name was sealed meanwhile, unless it may `replace` that. Commits.
Status seal(Locked& locked, Id id, std::uint64_t size, TypeTag type, bool replace);
Status name_taken(std::string_view name);
// For a destructor that cannot get the lock: its next holder removes the draft or page.
void abandon(const Segment& segment, Id id);
// Hands a draft's partial disk copy to the coordinator. Commits.
Status discard_draft_copy(Locked& locked, Id id);

// Takes the name from a draft or a sealed block. Follow the commit with settle().
void doom(Locked& locked, Id id);
// If nothing pins a watched block any more, frees it or returns it to the LRU order. Commits.
void settle(Locked& locked, Id id);
// Dooms and settles. Commits.
void remove_block(Locked& locked, Id id);
// Ends a slot's ownership, and with the last owner the block. Commits.
void disown(Locked& locked, Id id, Id slot);

}  // namespace spillway::store
