#include "shm/store/tasks.hpp"

#include "shm/store/blocks.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/memory.hpp"

namespace spillway::store {
namespace {

constexpr std::array kBothPools{Pool::kOnHeap, Pool::kOffHeap};

// `change` wraps for a fall, as intended.
void change_holding(Locked& locked, Id task, Pool pool, std::uint64_t change) {
  txn(locked).add(share_of(locked.segment, task, pool).held, change);
  txn(locked).add(locked.segment.pool(pool).ledger.execution, change);
  txn(locked).add(locked.segment.slots[locked.segment.tasks[task].slot].execution_bytes, change);
}

void give_back(Locked& locked, Id task, Pool pool, std::uint64_t size) {
  auto& share = share_of(locked.segment, task, pool);
  if (!share.active) return;
  change_holding(locked, task, pool, -std::min(size, share.held - share.paged));
  if (share.held == 0) {
    txn(locked).set(share.active, false);
    txn(locked).subtract(locked.segment.pool(pool).ledger.active_tasks, 1);
  }
  locked.wake_memory_waiters();
}

}  // namespace

Result<Id> start_task(Locked& locked) {
  if (Status room = locked.reserve_rows(segment::Table::kTasks); !room) return room;
  segment::TaskEntry* tasks = locked.segment.tasks;
  segment::Slot& slot = locked.segment.slots[locked.own_slot()];
  const Id id = locked.control.tasks.take(txn(locked), {tasks, tasks->in_slot.next});
  txn(locked).init(tasks[id].slot, locked.own_slot());
  tasks[id].abandoned = false;
  for (auto& share : tasks[id].pools) txn(locked).init(share.release_done, share.release_asked);
  slot.tasks.push_back(txn(locked), {tasks, tasks->in_slot}, id);
  txn(locked).add(slot.task_count, 1);
  txn(locked).commit();
  return id;
}

std::uint64_t end_task(Locked& locked, Id task) {
  segment::TaskEntry* tasks = locked.segment.tasks;
  const std::uint64_t freed = tasks[task].pools[0].held + tasks[task].pools[1].held;
  while (!tasks[task].pages.empty()) free_page(locked, tasks[task].pages.first);

  for (const Pool pool : kBothPools) give_back(locked, task, pool, freed);
  segment::Slot& slot = locked.segment.slots[tasks[task].slot];
  slot.tasks.erase(txn(locked), {tasks, tasks->in_slot}, task);
  txn(locked).subtract(slot.task_count, 1);
  locked.control.tasks.give_back(txn(locked), {tasks, tasks->in_slot.next}, task);
  txn(locked).commit();
  return freed;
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
  const auto grant = locked.segment.pool(pool).ledger.execution_grant(
      size, share_of(locked.segment, task, pool).held);
  if (grant) {
    change_holding(locked, task, pool, *grant);
    txn(locked).commit();
    note_pressure(locked, pool, *grant, kNil);
  }
  return grant;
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
  const Id page = take_entry(locked, Phase::kPage, pool, task);
  txn(locked).init(locked.entry(page).charged, charge);
  txn(locked).add(share_of(locked.segment, task, pool).paged, charge);
  locked.segment.tasks[task].pages.push_back(txn(locked), locked.list_links(), page);
  place(locked, page);
  txn(locked).commit();
  return page;
}

void free_page(Locked& locked, Id page) {
  const BlockEntry& entry = locked.entry(page);
  const Id task = entry.holder;
  release_memory(locked, page);
  locked.segment.tasks[task].pages.erase(txn(locked), locked.list_links(), page);
  txn(locked).subtract(share_of(locked.segment, task, entry.pool).paged, entry.charged);
  give_back(locked, task, entry.pool, entry.charged);
  free_entry(locked, page);
  txn(locked).commit();
}

}  // namespace spillway::store
