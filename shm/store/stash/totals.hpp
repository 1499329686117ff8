#pragma once

#include <cstdint>
#include <set>

#include "shm/store/transactions/lock.hpp"

// The ledger counts a stash's credit as storage, so the budget holds whatever stashes do. The other
// totals lag until a stash's tallies are folded into them.
namespace spillway::store {

// These three commit.
void fold_tallies(Locked& locked, segment::Stash& stash);
// Folds them, and frees their places. Nobody else may have the stash's turn.
void let_groups_go(Locked& locked, segment::Stash& stash);
void take_back_credit(Locked& locked, segment::Stash& stash);
// Adds to the open transaction. The bytes must no longer be in its credit.
void uncharge_stash(Locked& locked, segment::Stash& stash, std::uint64_t bytes);

// Brings a pool's ledger and totals up to date. It comes before any eviction or refusal.
[[gnu::noinline]] void reconcile_open_stashes(Locked& locked, Pool pool);
inline void reconcile_stashes(Locked& locked, Pool pool) {
  if (locked.control.open_stashes != 0) reconcile_open_stashes(locked, pool);
}

// For reports, which take no lock.
std::uint64_t unspent_credit(const Segment& segment, Pool pool);
std::set<Id> groups_in_stashes(const Segment& segment);
std::uint64_t unfolded(const Segment& segment, Pool pool, Id group, segment::Tally tally);
// Of all stashes there have been. These are never folded into the store's counters, which so can
// be read without seeming to fall.
std::uint64_t sum_of(const Segment& segment, segment::Tally tally);

}  // namespace spillway::store
