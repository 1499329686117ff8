#pragma once

#include <cstdint>
#include <string_view>

#include "shm/store/lock.hpp"

// What reports tell of a group's past: its hits and its losses. That outlives the group's record,
// which goes with its last block. It is in no transaction, so a kill can put it out by a block.
namespace spillway::store {

// Before a sealed block goes that nobody removed.
void note_loss(const Locked& locked, Id id);
// After any are dropped from memory.
void note_drops(const Locked& locked);
void note_losses_in_no_group(const Locked& locked, std::uint64_t count);
// For a block that is sealed in a group which has missing ones.
[[gnu::noinline]] void note_if_put_again(const Locked& locked, Id id);

// As a group's record is made, and as it goes.
void resume_history(const Locked& locked, Id group);
void keep_history(const Locked& locked, Id group);
// For a group that is removed on purpose.
void forget_history(const Locked& locked, std::string_view name);

}  // namespace spillway::store
