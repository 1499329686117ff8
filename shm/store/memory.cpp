#include "shm/store/memory.hpp"

#include "shm/store/directory.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/internal/transaction.hpp"

namespace spillway::store {
namespace {

bool fit_extent(Locked& locked, Id id, Id hole) {
  BlockEntry& entry = locked.entry(id);
  alloc::ExtentAllocator extents = locked.extents(entry.pool);
  if (entry.charged == 0) return true;
  if (entry.extent != kNil) {
    return extents[entry.extent].size == entry.charged ||
           extents.extend(txn(locked), entry.extent, entry.charged);
  }
  if (hole == kNil) hole = extents.find_hole(entry.charged);
  if (hole == kNil) return false;
  txn(locked).set(entry.extent, extents.allocate_in(txn(locked), hole, entry.charged, id));
  txn(locked).set(locked.segment.keys[id].start, extents[entry.extent].start);
  return true;
}

alloc::List* queue_for(Locked& locked, Place place) {
  if (place == Place::kAwaitingExtent) return &locked.control.placement_queue;
  return place == Place::kAwaitingRead ? &locked.control.read_queue : nullptr;
}

// Keeps the queues, the readers' flag and the wake-ups in step with the place.
void change_place(Locked& locked, Id id, Place place) {
  BlockEntry& entry = locked.entry(id);
  alloc::List* from = queue_for(locked, entry.place);
  alloc::List* to = queue_for(locked, place);
  txn(locked).set(entry.place, place);
  if (from != nullptr) {
    from->erase(txn(locked), locked.queue_links(), id);
    locked.wake_job_waiters();
  }
  if (to != nullptr) {
    to->push_back(txn(locked), locked.queue_links(), id);
    locked.wake_coordinator();
  }
  if (from != nullptr || to != nullptr) republish(locked, id);
}

Place once_placed(const BlockEntry& entry) {
  return entry.phase == Phase::kSealed ? Place::kAwaitingRead : Place::kResident;
}

}  // namespace

void note_pressure(Locked& locked, Pool pool_id, std::uint64_t bytes, Id spared_group) {
  segment::PoolControl& pool = locked.segment.pool(pool_id);
  const std::uint64_t window = write_ahead_window(pool);
  if (pool.ledger.free() >= window || pool.spillable_blocks == 0) return;
  pool.charged_since_hint.add(std::max(bytes, window / kWriteAheadBlocks));
  if (pool.charged_since_hint < window / 8) return;
  pool.charged_since_hint.set(0);
  pool.write_ahead_spares = spared_group;
  pool.write_ahead_wanted = true;
  locked.wake_coordinator();
}

Status take_memory(Locked& locked, Id id, std::uint64_t charge) {
  if (Status room = locked.reserve_extents(); !room) return room;
  const BlockEntry& entry = locked.entry(id);
  const std::uint64_t extra = charge - entry.charged;
  set_charge(locked, id, charge);
  place(locked, id);
  txn(locked).commit();
  note_pressure(locked, entry.pool, extra, spared_by(entry.group));
  return {};
}

void give_up_memory(Locked& locked, Id id) {
  release_memory(locked, id);
  txn(locked).commit();
}

void cancel_placement(Locked& locked, Id id) {
  refuse_placement(locked, id);
  txn(locked).commit();
}

void set_charge(Locked& locked, Id id, std::uint64_t bytes) {
  BlockEntry& entry = locked.entry(id);
  if (bytes < entry.charged) locked.wake_memory_waiters();
  const std::uint64_t change = bytes - entry.charged;  // Wraps for a fall, as intended.
  txn(locked).set(entry.charged, bytes);
  txn(locked).add(locked.segment.pool(entry.pool).ledger.storage, change);
  if (entry.phase == Phase::kDraft)
    txn(locked).add(locked.segment.slots[entry.holder].unsealed_bytes, change);
}

void place(Locked& locked, Id id) {
  const Place next = once_placed(locked.entry(id));
  // Compaction waits for the restores under way, so new ones must not overtake its queue.
  const bool queues = next == Place::kAwaitingRead && !locked.control.placement_queue.empty();
  change_place(locked, id, !queues && fit_extent(locked, id, kNil) ? next : Place::kAwaitingExtent);
}

bool retry_placement(Locked& locked, Id id, Id hole) {
  if (!fit_extent(locked, id, hole)) return false;
  change_place(locked, id, once_placed(locked.entry(id)));
  txn(locked).commit();
  return true;
}

void refuse_placement(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  if (entry.extent == kNil) return release_memory(locked, id);
  // Mid-slide the extent includes the hole that it crosses.
  const bool moving = locked.control.move.block == id;
  set_charge(locked, id,
             moving ? locked.control.move.size : locked.segment.extents[entry.extent].size);
  change_place(locked, id, Place::kResident);
}

void shrink_memory(Locked& locked, Id id, std::uint64_t charge) {
  BlockEntry& entry = locked.entry(id);
  if (charge == 0) {
    locked.extents(entry.pool).free(txn(locked), entry.extent);
    txn(locked).set(entry.extent, kNil);
  } else {
    locked.extents(entry.pool)
        .trim(txn(locked), entry.extent, locked.segment.keys[id].start, charge);
  }
  set_charge(locked, id, charge);
}

void release_memory(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  if (entry.extent != kNil) {
    locked.extents(entry.pool).free(txn(locked), entry.extent);
    txn(locked).set(entry.extent, kNil);
  }
  if (entry.phase != Phase::kPage) set_charge(locked, id, 0);
  change_place(locked, id, Place::kNone);
}

}  // namespace spillway::store
