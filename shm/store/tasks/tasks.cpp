#include "shm/store/tasks/tasks.hpp"

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/internal/ending.hpp"
#include "shm/store/internal/expiring.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::store {
namespace {

constexpr std::array kBothPools{Pool::kOnHeap, Pool::kOffHeap};

void set_holding(Locked& locked, Id task, Pool pool, std::uint64_t held, std::uint64_t minimum) {
  auto& share = share_of(locked.segment, task, pool);
  const std::uint64_t change = std::max(held, minimum) - share.charged();  // A fall wraps.
  txn(locked).set(share.held, held);
  if (minimum != share.minimum) txn(locked).set(share.minimum, minimum);
  txn(locked).add(locked.segment.pool(pool).ledger.execution, change);
  txn(locked).add(locked.segment.slots[locked.segment.tasks[task].slot].execution_bytes, change);
}

// It also lowers the task's minimum to `minimum`, if that is less.
void give_back(Locked& locked, Id task, Pool pool, std::uint64_t size,
               std::uint64_t minimum = UINT64_MAX) {
  auto& share = share_of(locked.segment, task, pool);
  if (!share.active) return;
  set_holding(locked, task, pool, share.held - std::min(size, share.held - share.paged),
              std::min(minimum, share.minimum.get()));
  if (share.charged() == 0) {
    txn(locked).set(share.active, false);
    txn(locked).subtract(locked.segment.pool(pool).ledger.active_tasks, 1);
  }
  locked.wake_memory_waiters();
}

// `stored` of its bytes become storage. Rather than overdraw the pool, the minimum gives way.
void uncharge_page(Locked& locked, Id page, std::uint64_t stored) {
  const BlockEntry& entry = locked.entry(page);
  const std::uint64_t charge = locked.segment.keys[page].extent.size();
  auto& share = share_of(locked.segment, entry.task, entry.pool);
  txn(locked).subtract(share.paged, charge);
  txn(locked).subtract(locked.segment.pool(entry.pool).paged, charge);
  give_back(locked, entry.task, entry.pool, charge,
            share.charged() + locked.segment.pool(entry.pool).ledger.free() - stored);
}

// Free rows too, which hold nothing.
template <typename Visit>
void for_each_task(const Segment& segment, Visit visit) {
  const Id last = segment.control.tasks.high_water;
  for (Id task = 1; task <= last && segment.reaches(Table::kTasks, task); ++task) visit(task);
}

template <typename Visit>
void for_each_task_to_ask(const Segment& segment, Id asker, Pool pool, Visit visit) {
  for_each_task(segment, [&](Id task) {
    if (task != asker && segment.tasks[task].listeners != 0 && excess_of(segment, task, pool) != 0)
      visit(task);
  });
}

}  // namespace

Result<Id> start_task(Lock& lock, const segment::WaitLimit& wait_limit) {
  if (Status room = ensure_free_row(lock, Table::kTasks, wait_limit); !room) return room;
  segment::TaskEntry* tasks = lock.segment.tasks;
  segment::Slot& slot = lock.segment.slots[lock.own_slot()];
  const Id id = lock.control.tasks.take(txn(lock), {tasks, tasks->in_slot.next});
  txn(lock).init(tasks[id].slot, lock.own_slot());
  tasks[id].abandoned = false;
  tasks[id].listeners = 0;
  for (auto& share : tasks[id].pools) {
    txn(lock).init(share.release_done, share.release_asked);
    share.spill_asked = false;
    share.awaited = 0;
  }
  slot.tasks.push_back(txn(lock), {tasks, tasks->in_slot}, id);
  txn(lock).add(slot.task_count, 1);
  txn(lock).commit();
  return id;
}

bool end_task(Locked& locked, Id task) {
  segment::TaskEntry* tasks = locked.segment.tasks;
  for (std::uint32_t freed = 0; !tasks[task].pages.empty(); ++freed) {
    if (freed == Lock::kWorkPerLockHold) return false;
    free_page(locked, tasks[task].pages.first);
  }
  for (const Pool pool : kBothPools) give_back(locked, task, pool, alloc::kMaxSize, 0);
  segment::Slot& slot = locked.segment.slots[tasks[task].slot];
  slot.tasks.erase(txn(locked), {tasks, tasks->in_slot}, task);
  txn(locked).subtract(slot.task_count, 1);
  locked.control.tasks.give_back(txn(locked), {tasks, tasks->in_slot.next}, task);
  txn(locked).commit();
  return true;
}

void abandon_task(const Segment& segment, Id task) {
  segment::before_giving_up_by_flag();
  segment.tasks[task].abandoned = true;
  request_cleanup(segment);
}

void activate(Locked& locked, Id task, Pool pool) {
  auto& share = share_of(locked.segment, task, pool);
  if (share.active) return;
  txn(locked).set(share.active, true);
  txn(locked).add(locked.segment.pool(pool).ledger.active_tasks, 1);
  txn(locked).commit();
  locked.wake_memory_waiters();  // Their floor has just fallen.
}

std::optional<std::uint64_t> grant_execution(Locked& locked, Id task, Pool pool,
                                             std::uint64_t size) {
  const auto& share = share_of(locked.segment, task, pool);
  const std::uint64_t beyond = share.beyond_minimum(size);
  const auto more = locked.segment.pool(pool).ledger.execution_grant(beyond, share.charged());
  if (!more) return std::nullopt;
  const std::uint64_t grant = size - beyond + *more;
  set_holding(locked, task, pool, share.held + grant, share.minimum);
  txn(locked).commit();
  note_pressure(locked, pool, *more, kNil);
  return grant;
}

std::uint64_t fair_share(Locked& locked, Id task, Pool pool) {
  reconcile_stashes(locked, pool);
  const alloc::Ledger& ledger = locked.segment.pool(pool).ledger;
  const auto& share = share_of(locked.segment, task, pool);
  const std::uint64_t tasks = ledger.active_tasks + (share.active ? 0 : 1);
  return std::max(ledger.execution_limit() / tasks, share.minimum.get());
}

bool try_set_minimum(Locked& locked, Id task, Pool pool, std::uint64_t minimum) {
  const auto& share = share_of(locked.segment, task, pool);
  const std::uint64_t more = minimum - std::min(minimum, share.charged());
  if (more > locked.segment.pool(pool).ledger.free()) return false;
  if (minimum > share.minimum) {
    set_holding(locked, task, pool, share.held, minimum);
  } else {
    give_back(locked, task, pool, 0, minimum);
  }
  txn(locked).commit();
  note_pressure(locked, pool, more, kNil);
  return true;
}

void release_execution(Locked& locked, Id task, Pool pool, std::uint64_t size) {
  give_back(locked, task, pool, size);
  txn(locked).commit();
}

void catch_up_releases(Locked& locked, Id task) {
  for (const Pool pool : kBothPools) {
    auto& share = share_of(locked.segment, task, pool);
    const std::uint64_t owed = share.release_asked - share.release_done;
    if (owed == 0) continue;
    txn(locked).add(share.release_done, owed);
    release_execution(locked, task, pool, owed);
  }
}

Id open_page(Locked& locked, Id task, Pool pool, std::uint64_t charge) {
  const Id page = take_row(locked, pool, kNil);
  txn(locked).init(locked.entry(page).task, task);
  txn(locked).add(share_of(locked.segment, task, pool).paged, charge);
  txn(locked).add(locked.segment.pool(pool).paged, charge);
  advance(locked, page, Step::kOpenPage);
  take_memory(locked, page, charge);
  return page;
}

void free_page(Locked& locked, Id page) {
  if (locked.entry(page).owned && is_pinned(locked.segment, page, PinKind::kOwner))
    clear_owners(locked.segment, page);
  // A forked child may still have it mapped. It then counts as storage until that one's unpin.
  const bool in_use = locked.entry(page).place() == Place::kResident &&
                      is_pinned(locked.segment, page, PinKind::kView);
  uncharge_page(locked, page, in_use ? locked.segment.keys[page].extent.size() : 0);
  if (in_use) write_name(locked, page, Name("page"));
  advance(locked, page, in_use ? Step::kDoom : Step::kFree);
  txn(locked).commit();
  if (in_use) settle(locked, page);
}

std::uint64_t room_to_seal(const Locked& locked, Id page, std::uint64_t length) {
  const BlockEntry& entry = locked.entry(page);
  const auto& share = share_of(locked.segment, entry.task, entry.pool);
  const std::uint64_t rest = share.held - locked.segment.keys[page].extent.size();
  const std::uint64_t freed = share.charged() - std::max(rest, share.minimum.get());
  return alloc::charge_for(length) - std::min(alloc::charge_for(length), freed);
}

void let_page_be_owned(Locked& locked, Id page) {
  txn(locked).set(locked.entry(page).owned, true);
  txn(locked).commit();
}

void seal_page(Locked& locked, Id page, const NewBlock& block, const NameSite& site,
               std::uint64_t length, TypeTag type) {
  BlockEntry& entry = locked.entry(page);
  alloc::Extent& extent = locked.segment.keys[page].extent;
  uncharge_page(locked, page, alloc::charge_for(length));
  const std::uint64_t measure = alloc::Extent::for_payload(length);
  if (length == 0) {
    locked.extents(entry.pool).remove(txn(locked), page);
  } else if (alloc::charge_for(length) != extent.size()) {
    locked.extents(entry.pool).adjust(txn(locked), page, extent.start, measure);
  }
  txn(locked).set(extent.measure, measure);

  // The row outlives a rollback, so all is logged but the name, which a page's row never shows.
  const Id group =
      block.group.empty() ? segment::kUngrouped : find_or_add_group(locked, block.group);
  txn(locked).set(locked.segment.eviction_flags[page], group << alloc::EvictionFlags::kGroupShift);
  txn(locked).set(entry.level, block.level);
  txn(locked).set(entry.type, type);
  write_name(locked, page, block.name);
  const Times times = times_from_now(block.ttl);
  if (times.expires_at != 0) set_expiry(locked, page, times.expires_at);
  advance(locked, page, Step::kSealPage);
  txn(locked).set(entry.sealed_at, times.sealed_at);  // Last, as the step reads `task`.
  link_name(locked.segment, txn(locked), page, site);
  commit_sealed(locked, page, site.sealed, length);
  keep_chains_short(locked);
  note_pressure(locked, entry.pool, alloc::charge_for(length), exempted_by(group));
}

bool must_break_deadlock(const Segment& segment, Id task, Pool pool) {
  std::uint64_t tied_up = 0;
  std::uint64_t least_awaited = UINT64_MAX;
  std::pair<std::uint64_t, Id> loser{UINT64_MAX, kNil};
  for_each_task(segment, [&](Id waiter) {
    const auto& share = share_of(segment, waiter, pool);
    const std::uint64_t charged = share.charged();
    const std::uint64_t awaited = share.awaited;
    if (charged == 0 || awaited == 0) return;  // One that holds nothing is in nobody's way.
    tied_up += charged;
    least_awaited = std::min(least_awaited, awaited);
    if (share.awaits_minimum) loser = std::min(loser, {charged, waiter});
  });
  return loser.second == task &&
         tied_up + least_awaited > segment.pool(pool).ledger.execution_limit();
}

std::uint64_t excess_of(const Segment& segment, Id task, Pool pool) {
  const alloc::Ledger& ledger = segment.pool(pool).ledger;
  const std::uint64_t share =
      (ledger.unified - ledger.storage) / std::max<std::uint64_t>(ledger.active_tasks, 1);
  const auto& own = share_of(segment, task, pool);
  const std::uint64_t held = own.held;
  return held - std::min(held, std::max(share, own.minimum.get()));
}

bool ask_others_to_spill(const Segment& segment, Id asker, Pool pool) {
  bool asked = false;
  for_each_task_to_ask(segment, asker, pool, [&](Id task) {
    share_of(segment, task, pool).spill_asked = asked = true;
    // Armed or not: an earlier asker may have been killed halfway through its wake-up.
    segment.tasks[task].spill_wanted.wake_all();
  });
  return asked;
}

bool is_spill_under_way(const Segment& segment, Id asker, Pool pool) {
  bool under_way = false;
  for_each_task_to_ask(segment, asker, pool, [&](Id task) {
    under_way = under_way || share_of(segment, task, pool).spill_asked;
  });
  return under_way;
}

}  // namespace spillway::store
