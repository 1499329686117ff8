#include "shm/store/transactions/reaper.hpp"

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/restores.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway::store {
namespace {

bool is_abandoned(const BlockEntry& entry) { return (entry.notes & BlockEntry::kAbandoned) != 0; }

void clean_up_task(Locked& locked, Id task) {
  if (locked.segment.tasks[task].abandoned) {
    if (end_task(locked, task)) return;
    locked.control.needs_cleanup = true;
    locked.wake_coordinator();
    return;
  }
  catch_up_releases(locked, task);
  using Pages = segment::TaskEntry::Pages;
  std::atomic<Pages>& state = locked.segment.tasks[task].page_state;
  if (state == Pages::kInUse) return;
  Pages freeing = state = Pages::kBeingFreed;
  locked.segment.tasks[task].pages.for_each(locked.list_links(), [&](Id page) {
    if (is_abandoned(locked.entry(page))) free_page(locked, page);
  });
  state.compare_exchange_strong(freeing, Pages::kInUse);
}

// A pin may have gone without a word to the block's watchers.
void suspect_all_watched(Locked& locked) {
  locked.control.watched_to_settle = locked.control.watched_count;
  if (settle_more_watched(locked)) locked.wake_coordinator();
}

Status clear_pin_row(Lock& lock, Id slot, const segment::WaitLimit& wait_limit) {
  constexpr Id kCellsPerUnit = 4096;
  constexpr auto kAny = static_cast<PinKind>(0xff);
  if (Status mapped = lock.segment.catch_up(); !mapped) return mapped;
  std::atomic<std::uint8_t>* row = lock.segment.pin_row(slot);
  const Id end = pin_row_end(lock.segment, slot);
  for (Id id = 0; id < end;) {
    const Id until = std::min(id + kCellsPerUnit, end);
    id = next_pin(lock.segment, slot, kAny, id, until);
    if (id < until) {
      if ((row[id] & mask_of(PinKind::kOwner)) != 0) disown(lock, id, slot);
      row[id++] = 0;
    }
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  lock.control.pin_row_length[slot] = 0;
  return {};
}

}  // namespace

void clean_up_abandoned(Locked& locked) {
  segment::TaskEntry* tasks = locked.segment.tasks;
  give_up_abandoned_reads(locked);
  for (Id slot = segment::kFirstWorkerSlot; slot < locked.control.slot_limit; ++slot) {
    locked.segment.slots[slot].drafts.for_each(locked.list_links(), [&](Id id) {
      if (is_abandoned(locked.entry(id))) remove_block(locked, id);
    });
    locked.segment.slots[slot].tasks.for_each({tasks, tasks->in_slot},
                                              [&](Id task) { clean_up_task(locked, task); });
  }
  suspect_all_watched(locked);
}

// Those still pinned go to the back, so the list needs no cursor.
bool settle_more_watched(Locked& locked) {
  alloc::List& watched = locked.control.watched;
  std::uint32_t left =
      std::min<std::uint32_t>(locked.control.watched_to_settle, locked.control.watched_count);
  for (std::uint32_t work = 0; left > 0 && work < Lock::kWorkPerLockHold; --left, ++work) {
    const Id id = watched.first;
    settle(locked, id);
    if (watched.first != id || watched.last == id) continue;
    watched.erase(txn(locked), locked.queue_links(), id);
    watched.push_back(txn(locked), locked.queue_links(), id);
    txn(locked).commit();
  }
  locked.control.watched_to_settle = left;
  return left > 0;
}

Status vacate(Lock& lock, Id slot_id, const segment::WaitLimit& wait_limit) {
  segment::Slot& slot = lock.segment.slots[slot_id];
  if (Status closed = close_stashes_of(lock, slot_id, wait_limit); !closed) return closed;
  give_up_reads(lock, slot_id);
  while (!slot.drafts.empty() || !slot.tasks.empty()) {
    std::uint32_t work = 1;
    if (!slot.drafts.empty()) {
      remove_block(lock, slot.drafts.first);
    } else if (!end_task(lock, slot.tasks.first)) {
      work = Lock::kWorkPerLockHold;
    }
    if (Status paced = lock.pace(wait_limit, work); !paced) return paced;
  }
  if (Status cleared = clear_pin_row(lock, slot_id, wait_limit); !cleared) return cleared;
  suspect_all_watched(lock);
  slot.state = segment::SlotState::kVacant;
  return {};
}

Result<bool> reap_if_dead(Lock& lock, Id slot_id, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  segment::Slot& slot = segment.slots[slot_id];
  if (slot.state == segment::SlotState::kVacant || segment.file.is_locked(slot_id)) return false;
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  // The slot lock keeps new workers out of the slot. It is taken under the lock, so that the lock's
  // holder never mistakes a reaper for the slot's worker, still alive.
  const auto slot_lock = segment::SlotLock::try_take(segment, slot_id);
  if (!slot_lock || !slot_lock->has_value() || slot.state == segment::SlotState::kVacant) {
    lock.release();
    return slot_lock ? Result<bool>(false) : slot_lock.status();
  }
  slot.state = segment::SlotState::kReaping;
  Status vacated = vacate(lock, slot_id, wait_limit);
  if (vacated) lock.control.statistics.reaped_workers.add();
  if (lock.held()) lock.release();
  wake_all_workers(segment);  // It may have died with a wake-up half done.
  return vacated ? Result<bool>(true) : vacated;
}

}  // namespace spillway::store
