#pragma once

#include <cstdint>
#include <string_view>

#include "shm/store/transactions/lock.hpp"

// What reports tell of a group's past: its hits and its losses. That outlives the group's record,
// which goes with its last block. It is in no transaction, so a kill can put it out by a block.
namespace spillway::store {

// Before a sealed block goes that nobody removed. A stash only marks it, and counts it in a fold.
void note_loss(const Locked& locked, Id id);
void mark_lost(const Segment& segment, Id id);
void count_losses(const Locked& locked, Id group, std::uint64_t lost, std::uint64_t put_again);
// After any are dropped from memory.
void note_drops(const Locked& locked);

// Lost and not put again, with the shares of stashes. It takes no lock.
std::uint64_t missing_blocks_of(const Segment& segment, Id group);
[[gnu::noinline]] bool take_mark_of_loss(const Segment& segment, Id group, Id id);
// Asked once of each block that is sealed.
inline bool is_put_again(const Segment& segment, Id group, Id id) {
  return group != segment::kUngrouped && segment.groups[group].history.last_loss_at != 0 &&
         take_mark_of_loss(segment, group, id);
}

// As a group's record is made, and as it goes.
void resume_history(const Locked& locked, Id group);
void keep_history(const Locked& locked, Id group);
// For a group that is removed on purpose.
void forget_history(const Locked& locked, std::string_view name);

}  // namespace spillway::store
