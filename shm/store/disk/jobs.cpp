#include "shm/store/disk/jobs.hpp"

#include <algorithm>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/disk/restores.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/statistics/events.hpp"

namespace spillway::store {
namespace {

void take_step(Locked& locked, Id id, Step step) {
  advance(locked, id, step);
  txn(locked).commit();
}

Id start_first(Locked& locked, const alloc::List& queue, Step step) {
  const Id id = queue.first;
  if (id != kNil) take_step(locked, id, step);
  return id;
}

template <typename Visit>
Status for_each_row(Lock& lock, const segment::WaitLimit& wait_limit, Visit visit) {
  for (Id id = segment::kFirstFrameRow; id <= lock.control.blocks.high_water; ++id) {
    visit(id);
    if (Status paced = lock.pace(wait_limit, id % 4 == 0 ? 1 : 0); !paced) return paced;
  }
  return {};
}

}  // namespace

Location disk_copy_of(const BlockEntry& entry) {
  return {entry.disk_file, entry.disk_offset, entry.disk_length};
}

void request_copy(Locked& locked, Id id) {
  if (!is_being_written(locked.entry(id).condition)) take_step(locked, id, Step::kQueueWrite);
}

void set_disk_copy(Locked& locked, Id id, const Location& copy) {
  BlockEntry& entry = locked.entry(id);
  // Readers take no lock, and a mix of two locations could lead to an earlier block of this name.
  // One may still be reading a private copy of a block that is resident by now.
  const bool is_read = (entry.phase() == Phase::kSealed || entry.phase() == Phase::kDoomed) &&
                       entry.disk_file != 0 && copy.file != 0;
  if (is_read) withdraw(locked, id);
  txn(locked).set(entry.disk_file, copy.file);
  txn(locked).set(entry.disk_offset, static_cast<std::uint32_t>(copy.offset));
  txn(locked).set(entry.disk_length, static_cast<std::uint32_t>(copy.length));
  if (is_read) readmit(locked, id);
  txn(locked).commit();
}

Id take_write(Locked& locked) {
  return start_first(locked, locked.control.write_queue, Step::kStartWrite);
}

void finish_write(Locked& locked, Id id, const std::optional<Location>& copy) {
  if (!copy) return take_step(locked, id, Step::kFailWrite);
  advance(locked, id, Step::kFinishWrite);
  if ((locked.entry(id).notes & BlockEntry::kKept) == 0 && is_staged(locked.entry(id).condition))
    advance(locked, id, Step::kLoseMemory);
  set_disk_copy(locked, id, *copy);
  record_event(locked, Event::kSpilled, id, locked.segment.keys[id].extent.length());
}

void repeat_write(Locked& locked, Id id) { take_step(locked, id, Step::kRepeatWrite); }

std::optional<Location> take_discard(Locked& locked) {
  const Id id = start_first(locked, locked.control.discard_queue, Step::kFree);
  return id == kNil ? std::nullopt : std::optional(disk_copy_of(locked.entry(id)));
}

void lose_copy(Locked& locked, Id id) {
  advance(locked, id, Step::kLoseCopy);
  set_disk_copy(locked, id, {});
  if (!locked.entry(id).condition.get().parked()) request_copy(locked, id);
}

Result<std::vector<Location>> all_disk_copies(Lock& lock, const segment::WaitLimit& wait_limit) {
  std::vector<Location> copies;
  const auto collect = [&](Id id) {
    const BlockEntry& entry = lock.entry(id);
    if (entry.phase() != Phase::kFree && entry.disk_file != 0)
      copies.push_back(disk_copy_of(entry));
  };
  if (Status walked = for_each_row(lock, wait_limit, collect); !walked) return walked;
  // A draft's copy may have gone to a row that we had passed.
  lock.control.discard_queue.for_each(lock.queue_links(), collect);
  lock.release();
  std::ranges::sort(copies, {}, [](const Location& at) { return std::pair(at.file, at.offset); });
  copies.erase(std::ranges::unique(copies).begin(), copies.end());
  return copies;
}

Status requeue_interrupted_jobs(Lock& lock, const segment::WaitLimit& wait_limit) {
  give_up_reads(lock, segment::kCoordinatorSlot);
  return for_each_row(lock, wait_limit, [&](Id id) {
    if (lock.entry(id).copy() == Copy::kWriting) repeat_write(lock, id);
  });
}

}  // namespace spillway::store
