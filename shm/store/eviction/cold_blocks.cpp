#include "shm/store/eviction/cold_blocks.hpp"

#include <algorithm>
#include <vector>

#include "shm/store/directory/latch.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"

namespace spillway::store {
namespace {

bool wants_write_behind(const Segment& segment, Id id) {
  const std::uint32_t block_flags = segment.eviction_flags[id];
  return (block_flags & (alloc::EvictionFlags::kCandidate | alloc::EvictionFlags::kNeedsNoWrite)) ==
             alloc::EvictionFlags::kCandidate &&
         segment.entries[id].copy() == Copy::kNone;
}

struct NextToGo {
  std::vector<Id> unwritten;
  bool meets_target = false;
};

// Needs no lock: a list that changes meanwhile gives other blocks, which are written in vain.
NextToGo next_to_go(const Segment& segment, Pool pool_id, const alloc::ColdList& list, Id exempt) {
  const segment::PoolControl& pool = segment.pool(pool_id);
  NextToGo next;
  std::uint64_t ready = pool.ledger.free();
  const std::uint64_t target =
      std::min(write_behind_bytes(pool), ready + evictable_bytes(segment, pool_id, exempt));
  std::uint64_t seen = 0;
  for (std::uint32_t at = list.head; at < list.end && ready < target && seen < kWriteBehindBlocks;
       ++at) {
    const Id id = list.ids[at];
    if (id >= segment.mapped_rows(Table::kBlocks) || !list.still_cold(use_columns(segment), id) ||
        group_of(segment, id) == exempt) {
      continue;
    }
    ++seen;
    ready += segment.keys[id].extent.size();
    if (wants_write_behind(segment, id)) next.unwritten.push_back(id);
  }
  next.meets_target = ready >= target || seen >= kWriteBehindBlocks / 2;
  return next;
}

Status write_behind(Lock& lock, Pool pool_id, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  segment::PoolControl& pool = segment.pool(pool_id);
  const Id exempt = pool.write_behind_spares;
  const bool has_own_list = exempt != kNil && pool.coldest_outside_group.exempt == exempt;
  alloc::ColdList& list = has_own_list ? pool.coldest_outside_group : pool.coldest;

  NextToGo next;
  for (const bool rebuilt : {false, true}) {
    list.take_in(pool.returns, use_columns(segment));
    lock.release();
    next = next_to_go(segment, pool_id, list, exempt);
    if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
    if (next.meets_target || rebuilt) break;
    Status listed =
        rebuild(lock, pool_id, list, candidates_of(pool_id, has_own_list ? exempt : kNil),
                alloc::ColdList::kCapacity, wait_limit);
    if (!listed) return listed;
  }
  for (const Id id : next.unwritten) {
    if (try_latch_row(lock, id) && wants_write_behind(segment, id) && !is_pinned(segment, id)) {
      request_copy(lock, id);
    }
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  return {};
}

}  // namespace

std::uint64_t unpinned_shortfall(const Segment& segment, Pool pool, Id exempt_group,
                                 std::uint32_t flags, std::uint64_t need) {
  const alloc::Filter filter = candidates_of(pool, exempt_group, flags);
  std::vector<Id> pinned;
  (void)segment.catch_up();
  for (Id slot = segment::kFirstWorkerSlot; slot < segment.mapped_slots(); ++slot) {
    for_each_pin(segment, slot, kViewOrHold, [&](Id id) {
      if (filter.admits(segment.eviction_flags[id])) pinned.push_back(id);
    });
  }
  for_each_row_in_hand(segment, [&](const segment::Stash& stash, Id id) {
    // A new block is tallied after its condition is set, and before its eviction flags are.
    const bool is_new =
        stash.pool == pool && is_cached(segment.entries[id].condition) && flags == 0;
    if (is_new || filter.admits(segment.eviction_flags[id])) pinned.push_back(id);
  });
  std::ranges::sort(pinned);
  pinned.erase(std::ranges::unique(pinned).begin(), pinned.end());
  for (const Id id : pinned) need += segment.keys[id].extent.size();

  // Only the whole has a total in the metadata.
  std::uint64_t found = flags == 0 ? evictable_bytes(segment, pool, exempt_group) : 0;
  const Id rows = flags == 0 ? 0 : segment.mapped_rows(Table::kBlocks);
  for (Id id = segment::kFirstBlockRow; id < rows && found < need; ++id) {
    if (filter.admits(segment.eviction_flags[id])) found += segment.keys[id].extent.size();
  }
  return need - std::min(need, found);
}

Result<Id> write_coldest(Lock& lock, Pool pool, Id exempt_group, std::uint64_t bytes,
                         const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  const alloc::Filter filter = candidates_of(pool, exempt_group, alloc::EvictionFlags::kNeedsWrite);
  const Id rows = lock.control.blocks.high_water + 1;
  lock.release();
  const alloc::ColdBlocks cold =
      alloc::select_coldest(use_columns(segment), rows, filter, alloc::ColdList::kCapacity);
  Status status = lock.acquire(wait_limit);
  Id last = kNil;
  for (auto id = cold.ids.begin(); status && bytes > 0 && id != cold.ids.end(); ++id) {
    if (try_latch_row(lock, *id) && filter.admits(segment.eviction_flags[*id]) &&
        !is_pinned(segment, *id)) {
      request_copy(lock, last = *id);
      bytes -= std::min(bytes, segment.keys[*id].extent.size());
    }
    status = lock.pace(wait_limit);
  }
  return status ? Result<Id>(last) : status;
}

bool group_fills_pool(const Segment& segment, Pool pool_id) {
  const segment::PoolControl& pool = segment.pool(pool_id);
  const Id group = pool.coldest_outside_group.exempt;
  const std::uint64_t own =
      segment.groups[group].cached[static_cast<std::size_t>(pool_id)].blocks();
  return own != 0 && pool.cached.blocks() <= own + std::min(own / 3, alloc::Newcomers::kKept);
}

bool relist_outside_group(Locked& locked, Pool pool_id) {
  const Segment& segment = locked.segment;
  segment::PoolControl& pool = segment.pool(pool_id);
  alloc::ColdList& list = pool.coldest_outside_group;
  reconcile_stashes(locked, pool_id);  // Their blocks are no newcomers, and must not go uncounted.
  const auto& own = segment.groups[list.exempt].cached[static_cast<std::size_t>(pool_id)];
  const std::uint64_t now = next_stamp(segment);
  const std::optional<alloc::ColdBlocks> cold =
      list.select_again(pool.newcomers_outside_group, use_columns(segment),
                        pool.cached.evictable_blocks() - own.evictable_blocks());
  if (!cold) return false;
  list.fill(list.filter(), *cold, now, pool.returns.count);
  list.newcomers_seen = pool.newcomers_outside_group.count.get();
  return true;
}

// A block that becomes a candidate while we look has a stamp after `now`, or is among the returns.
Status rebuild(Lock& lock, Pool pool, alloc::ColdList& list, alloc::Filter filter,
               std::size_t wanted, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  segment::PoolControl& metadata = segment.pool(pool);
  if (&list == &metadata.coldest_outside_group && list.filter() == filter &&
      relist_outside_group(lock, pool)) {
    return {};
  }
  const std::uint64_t stashes =
      group_fills_pool(segment, pool) ? open_stashes_of(segment, pool) : 0;
  if (Status closed = close_stashes(lock, stashes, wait_limit); !closed) return closed;
  metadata.passes_over_all_rows.add();
  const std::uint64_t now = next_stamp(segment);
  const std::uint64_t returns = metadata.returns.count;
  const std::uint64_t newcomers = metadata.newcomers_outside_group.count;
  const std::uint64_t horizon = list.horizon;
  const Id rows = lock.control.blocks.high_water + 1;
  lock.release();
  const alloc::ColdBlocks cold = alloc::select_coldest(use_columns(segment), rows, filter, wanted);
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  // The coordinator's longer list may have come meanwhile.
  if (list.horizon == horizon || list.filter() != filter || list.horizon < cold.horizon) {
    list.fill(filter, cold, now, returns);
    list.newcomers_seen = newcomers;
  }
  return {};
}

Status prepare_for_eviction(Lock& lock, Pool pool_id, const segment::WaitLimit& wait_limit) {
  segment::PoolControl& pool = lock.segment.pool(pool_id);
  for (alloc::ColdList* list :
       {&pool.coldest, &pool.coldest_outside_group, &pool.coldest_of_a_kind}) {
    if (!list->rebuild_wanted) continue;
    Status listed =
        rebuild(lock, pool_id, *list, list->filter(), alloc::ColdList::kCapacity, wait_limit);
    if (!listed) return listed;
  }
  return pool.write_behind_wanted.exchange(false) ? write_behind(lock, pool_id, wait_limit)
                                                  : Status();
}

}  // namespace spillway::store
