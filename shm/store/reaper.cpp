#include "shm/store/reaper.hpp"

#include "shm/store/blocks.hpp"
#include "shm/store/pins.hpp"
#include "shm/store/tasks.hpp"
#include "shm/store/transit.hpp"

namespace spillway::store {
namespace {

void settle_watched(Locked& locked) {
  locked.control.watched.for_each(locked.list_links(), [&](Id id) { settle(locked, id); });
}

void sweep_task(Locked& locked, Id task) {
  if (locked.segment.tasks[task].abandoned) {
    end_task(locked, task);
    return;
  }
  catch_up_releases(locked, task);
  locked.segment.tasks[task].pages.for_each(locked.list_links(), [&](Id page) {
    if (locked.entry(page).abandoned) free_page(locked, page);
  });
}

void clear_pin_row(Locked& locked, Id slot) {
  std::atomic<std::uint8_t>* row = locked.segment.pin_row(slot);
  const Id end =
      std::min(locked.control.pin_row_length[slot].load(), locked.control.blocks.high_water + 1);
  for (Id id = 1; id < end; ++id) {
    const std::uint8_t cell = row[id].load(std::memory_order_relaxed);
    if (cell == 0) continue;
    if ((cell & static_cast<std::uint8_t>(PinKind::kOwner)) != 0) disown(locked, id, slot);
    row[id] = 0;
  }
  locked.control.pin_row_length[slot] = 0;
}

}  // namespace

void sweep_abandoned(Locked& locked) {
  segment::TaskEntry* tasks = locked.segment.tasks;
  for (Id slot = segment::kFirstWorkerSlot; slot < locked.control.slot_limit; ++slot) {
    locked.segment.slots[slot].drafts.for_each(locked.list_links(), [&](Id id) {
      if (locked.entry(id).abandoned) remove_block(locked, id);
    });
    locked.segment.slots[slot].tasks.for_each({tasks, tasks->in_slot},
                                              [&](Id task) { sweep_task(locked, task); });
  }
  settle_watched(locked);
}

void vacate(Locked& locked, Id slot_id) {
  segment::Slot& slot = locked.segment.slots[slot_id];
  for (std::size_t cell = 0; cell < locked.segment.layout.transit_count; ++cell) {
    leave_transit(locked.segment, cell, slot_id);
  }
  while (!slot.drafts.empty()) remove_block(locked, slot.drafts.first);
  while (!slot.tasks.empty()) end_task(locked, slot.tasks.first);
  clear_pin_row(locked, slot_id);
  settle_watched(locked);
  slot.tenancy = segment::Tenancy::kVacant;
}

Result<bool> reap_if_dead(Lock& locked, Id slot_id, const segment::Patience& patience) {
  const Segment& segment = locked.segment;
  segment::Slot& slot = segment.slots[slot_id];
  if (slot.tenancy == segment::Tenancy::kVacant || segment.file.is_locked(slot_id)) return false;
  if (Status acquired = locked.acquire(patience); !acquired) return acquired;
  // The lease keeps new workers out of the slot. It is taken under the lock, so that the lock's
  // holder never mistakes a reaper for the slot's worker, still alive.
  const auto lease = segment::SlotLease::try_take(segment, slot_id);
  if (!lease || !lease->has_value() || slot.tenancy == segment::Tenancy::kVacant) {
    locked.release();
    return lease ? Result<bool>(false) : lease.status();
  }
  slot.tenancy = segment::Tenancy::kReaping;
  vacate(locked, slot_id);
  locked.control.statistics.reaped_workers.add();
  locked.release();
  wake_all_workers(segment);  // It may have died with a wake-up half done.
  return true;
}

}  // namespace spillway::store
