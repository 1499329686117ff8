#include "shm/store/placement/memory.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/readers.hpp"
#include "shm/store/sizing/pool_size.hpp"

namespace spillway::store {
namespace {

// These two are for a row that has its measure and no extent.
bool find_extent(Locked& locked, Id id, bool may_overtake) {
  Extents extents = locked.extents(locked.entry(id).pool);
  const std::uint64_t size = extents[id].size();
  const ExtentId upper = size != 0 && may_overtake ? extents.find_hole(size) : ExtentId::kNone;
  if (upper != ExtentId::kNone) extents.insert(txn(locked), id, upper);
  return size == 0 || upper != ExtentId::kNone;
}

void place_or_queue(Locked& locked, Id id, bool may_overtake) {
  advance(locked, id, find_extent(locked, id, may_overtake) ? Step::kPlace : Step::kAwaitExtent);
}

void extend_or_queue(Locked& locked, Id id, std::uint64_t charge) {
  BlockEntry& entry = locked.entry(id);
  Extents extents = locked.extents(entry.pool);
  const alloc::Range now = extents[id].range();
  const alloc::Range added{now.end, now.start + charge};
  if (extents.can_extend(id, charge) &&
      !added.overlaps(locked.segment.pool(entry.pool).arena.reserved())) {
    extents.adjust(txn(locked), id, now.start, alloc::Extent::of_size(charge));
    change_charge(locked, id, added.size());
    return;
  }
  txn(locked).set(entry.growing_charge, charge);
  advance(locked, id, Step::kAwaitExtent);
}

void commit_and_note_pressure(Locked& locked, Id id, std::uint64_t bytes) {
  txn(locked).commit();
  note_pressure(locked, locked.entry(id).pool, bytes, exempted_by(group_of(locked.segment, id)));
}

}  // namespace

void note_pressure(Locked& locked, Pool pool_id, std::uint64_t bytes, Id exempt_group,
                   std::uint64_t blocks) {
  segment::PoolControl& pool = locked.segment.pool(pool_id);
  note_use(locked, pool);
  if (pool.cached.spillable_blocks == 0) return;
  const std::uint64_t target = write_behind_bytes(pool);
  if (pool.ledger.free() >= target) return;
  pool.charged_since_hint.add(std::max(bytes, blocks * target / kWriteBehindBlocks));
  if (pool.charged_since_hint < target / 8) return;
  pool.charged_since_hint.set(0);
  pool.write_behind_spares = exempt_group;
  pool.write_behind_wanted = true;
  locked.wake_coordinator();
}

void take_memory(Locked& locked, Id id, std::uint64_t charge) {
  const Condition condition = locked.entry(id).condition;
  const std::uint64_t before = charge_of(locked.segment, id, condition);
  if (before != 0) {
    extend_or_queue(locked, id, charge);
  } else {
    give_up_memory(locked, id);  // An empty draft has a place, but no extent to extend.
    txn(locked).set(locked.segment.keys[id].extent.measure, alloc::Extent::of_size(charge));
    place_or_queue(locked, id, true);
  }
  commit_and_note_pressure(locked, id, condition.phase == Phase::kPage ? 0 : charge - before);
}

// Compaction waits for the restores in its way, so new ones must not overtake its queue.
void start_restore(Locked& locked, Id id, Reader reader) {
  const bool may_overtake = locked.control.placement_queue.empty();
  if (reader == Reader::kAnyone || !can_note_read(locked)) {
    place_or_queue(locked, id, may_overtake);
  } else if (find_extent(locked, id, may_overtake)) {
    note_reader(locked, id);
    advance(locked, id, Step::kStartRead);
  } else {
    advance(locked, id, Step::kAwaitExtent);
  }
  commit_and_note_pressure(locked, id, locked.segment.keys[id].extent.size());
}

void give_up_memory(Locked& locked, Id id) {
  if (locked.entry(id).place() == Place::kNone) return;
  advance(locked, id, Step::kLoseMemory);
  txn(locked).commit();
}

std::uint64_t wanted_size(const Segment& segment, Id id) {
  const BlockEntry& entry = segment.entries[id];
  return entry.place() == Place::kGrowing ? entry.growing_charge : segment.keys[id].extent.size();
}

ExtentId find_hole_for(const Locked& locked, Id id) {
  return find_hole_or_reserved(locked, locked.entry(id).pool, wanted_size(locked.segment, id));
}

ExtentId find_hole_or_reserved(const Locked& locked, Pool pool, std::uint64_t size) {
  const Extents extents = locked.extents(pool);
  const ExtentId cursor{locked.segment.pool(pool).arena.cursor.get()};
  return cursor != ExtentId::kNone && extents.hole_below(cursor).fits(size)
             ? cursor
             : extents.find_hole(size);
}

bool retry_placement(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  Extents extents = locked.extents(entry.pool);
  const std::uint64_t size = wanted_size(locked.segment, id);
  if (entry.place() == Place::kGrowing) {
    if (!extents.can_extend(id, size)) return false;
    extents.adjust(txn(locked), id, extents[id].start, alloc::Extent::of_size(size));
  } else {
    const ExtentId upper = find_hole_for(locked, id);
    if (upper == ExtentId::kNone) return false;
    extents.insert(txn(locked), id, upper);
  }
  advance(locked, id, Step::kPlace);
  txn(locked).commit();
  return true;
}

void refuse_placement(Locked& locked, Id id) {
  const bool growing = locked.entry(id).place() == Place::kGrowing;
  advance(locked, id, growing ? Step::kPlace : Step::kLoseMemory);
  txn(locked).commit();
}

}  // namespace spillway::store
