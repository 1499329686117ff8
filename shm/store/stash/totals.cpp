#include "shm/store/stash/totals.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/statistics/events.hpp"
#include "shm/store/statistics/group_history.hpp"

namespace spillway::store {
namespace {

using segment::Tally;

// The stash may be in the middle of a transaction. If that rolls back, the next fold takes it off.
void fold_group(Locked& locked, Pool pool, segment::GroupTallies& row) {
  const Id id = row.group;
  if (id == kNil) return;
  alloc::Transaction& changes = txn(locked);
  const auto fold = [&](Tally tally) {
    const std::uint64_t change = row.unfolded(tally);
    changes.add(row.folded[tally], change);
    return change;
  };
  const std::uint64_t bytes = fold(Tally::kCachedBytes);
  const auto spillable = static_cast<std::uint32_t>(fold(Tally::kSpillableBlocks));
  const auto droppable = static_cast<std::uint32_t>(fold(Tally::kDroppableBlocks));
  segment::Group& group = locked.segment.groups[id];
  for (segment::CacheTotals* totals :
       {&locked.segment.pool(pool).cached, &group.cached[static_cast<std::size_t>(pool)]}) {
    changes.add(totals->bytes, bytes);
    changes.add(totals->spillable_blocks, spillable);
    changes.add(totals->droppable_blocks, droppable);
  }
  const auto sealed = static_cast<std::uint32_t>(fold(Tally::kSealedBlocks));
  changes.add(group.sealed_blocks, sealed);
  changes.add(locked.control.sealed_blocks, sealed);
  if (fold(Tally::kPuts) != 0) changes.set(group.level, row.level);
  const auto evicted = static_cast<std::int64_t>(fold(Tally::kEvictedBlocks));
  const auto dropped = static_cast<std::int64_t>(fold(Tally::kDroppedBlocks));
  const std::uint64_t evicted_bytes = fold(Tally::kEvictedBytes);
  const std::uint64_t dropped_bytes = fold(Tally::kDroppedBytes);
  const std::uint64_t put_again = fold(Tally::kLostAndPutAgain);
  if (!changes.open()) return;
  changes.commit();

  if (evicted > 0) count_events(locked, Event::kEvicted, evicted, evicted_bytes);
  if (dropped > 0) {
    count_events(locked, Event::kDropped, dropped, dropped_bytes);
    note_drops(locked);
  }
  count_losses(locked, id, dropped, put_again);
}

}  // namespace

void fold_tallies(Locked& locked, segment::Stash& stash) {
  for (segment::GroupTallies& row : stash.groups) fold_group(locked, stash.pool, row);
}

void let_groups_go(Locked& locked, segment::Stash& stash) {
  fold_tallies(locked, stash);
  for (segment::GroupTallies& row : stash.groups) {
    const Id group = row.group;
    if (group == kNil) continue;
    txn(locked).set(row.group, kNil);
    retire_group_if_unused(locked, group);
    txn(locked).commit();
  }
}

void uncharge_stash(Locked& locked, segment::Stash& stash, std::uint64_t bytes) {
  txn(locked).subtract(stash.granted, bytes);
  txn(locked).subtract(locked.segment.pool(stash.pool).ledger.storage, bytes);
  if (bytes != 0) locked.wake_memory_waiters();
}

// A kill between the two leaves the bytes charged until the stash is closed.
void take_back_credit(Locked& locked, segment::Stash& stash) {
  if (stash.credit == 0) return;
  const std::uint64_t bytes = stash.credit.exchange(0);
  alloc::crash_point();
  uncharge_stash(locked, stash, bytes);
  txn(locked).commit();
}

// In this order, so that no credit becomes a block unseen.
void reconcile_open_stashes(Locked& locked, Pool pool) {
  for_each_stash(open_stashes_of(locked.segment, pool), [&](std::size_t index) {
    take_back_credit(locked, locked.control.stashes[index]);
    fold_tallies(locked, locked.control.stashes[index]);
  });
}

std::uint64_t unspent_credit(const Segment& segment, Pool pool) {
  std::uint64_t bytes = 0;
  for_each_stash(open_stashes_of(segment, pool),
                 [&](std::size_t index) { bytes += segment.control.stashes[index].unspent(); });
  return bytes;
}

std::set<Id> groups_in_stashes(const Segment& segment) {
  std::set<Id> groups;
  for_each_stash(segment.control.open_stashes, [&](std::size_t index) {
    for (const segment::GroupTallies& row : segment.control.stashes[index].groups)
      groups.insert(row.group);
  });
  return groups;
}

std::uint64_t unfolded(const Segment& segment, Pool pool, Id group, Tally tally) {
  std::uint64_t sum = 0;
  for_each_stash(open_stashes_of(segment, pool), [&](std::size_t index) {
    if (auto* row = segment.control.stashes[index].tallies_of(group)) sum += row->unfolded(tally);
  });
  return sum;
}

std::uint64_t sum_of(const Segment& segment, Tally tally) {
  std::uint64_t sum = 0;
  for (segment::Stash& stash : segment.control.stashes) sum += stash.sum_of(tally);
  return sum;
}

}  // namespace spillway::store
