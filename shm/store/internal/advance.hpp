#pragma once

#include "shm/store/internal/transaction.hpp"
#include "shm/store/transactions/life.hpp"

// These add to the open transaction.
namespace spillway::store {

// A row that is still free, for a first step. The table must have one to spare.
Id take_row(Locked& locked, Pool pool, Id group);
// The same, with Step::kSetAside, from which nothing follows. The caller gives it its extent.
Id take_spare_row(Locked& locked, Pool pool, std::uint64_t size);

// Takes a step, and aborts if the row's condition does not allow it. The caller sees to what the
// step adds: a name, a size, an extent, a disk copy. Whatever the step ends is given back here.
void advance(Locked& locked, Id id, Step step);
// The same, and quick from the condition `usual`: inlined there, it comes to a few stores.
void advance_from(Locked& locked, Id id, Condition usual, Step step);
// For a row from take_row().
void advance_fresh(Locked& locked, Id id, Step step);

// Turns new readers away at once, so that a check of the pins stays true. End with a step or with
// readmit().
void withdraw(Locked& locked, Id id);
void withdraw(const Segment& segment, alloc::Transaction& changes, Id id);
void readmit(const Segment& segment, alloc::Transaction& changes, Id id);
inline void readmit(Locked& locked, Id id) { readmit(locked.segment, txn(locked), id); }

// For a change of size within one condition. `change` wraps for a fall.
void change_charge(Locked& locked, Id id, std::uint64_t change);

}  // namespace spillway::store
