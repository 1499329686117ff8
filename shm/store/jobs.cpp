#include "shm/store/jobs.hpp"

#include "shm/store/blocks.hpp"
#include "shm/store/cache.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/events.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/memory.hpp"

namespace spillway::store {
namespace {

Id pop(Locked& locked, alloc::List& queue) {
  const Id id = queue.first;
  if (id != kNil) queue.erase(txn(locked), locked.queue_links(), id);
  return id;
}

}  // namespace

Location disk_copy_of(const BlockEntry& entry) {
  return {entry.disk_file, entry.disk_offset, entry.disk_length};
}

void set_disk_copy(Locked& locked, Id id, const Location& copy) {
  BlockEntry& entry = locked.entry(id);
  txn(locked).set(entry.disk_file, copy.file);
  txn(locked).set(entry.disk_offset, copy.offset);
  txn(locked).set(entry.disk_length, copy.length);
  txn(locked).commit();
}

void queue_write(Locked& locked, Id id) {
  txn(locked).set(locked.entry(id).copy, Copy::kQueued);
  locked.control.write_queue.push_back(txn(locked), locked.queue_links(), id);
  locked.wake_coordinator();
}

Id take_write(Locked& locked) {
  const Id id = pop(locked, locked.control.write_queue);
  if (id == kNil) return kNil;
  txn(locked).set(locked.entry(id).copy, Copy::kWriting);
  txn(locked).commit();
  return id;
}

Id take_read(Locked& locked) {
  const Id id = pop(locked, locked.control.read_queue);
  if (id == kNil) return kNil;
  txn(locked).set(locked.entry(id).place, Place::kReading);
  txn(locked).commit();
  return id;
}

void finish_write(Locked& locked, Id id, const std::optional<Location>& copy) {
  BlockEntry& entry = locked.entry(id);
  txn(locked).set(entry.copy, copy ? Copy::kPresent : Copy::kFailed);
  locked.wake_job_waiters();
  if (!copy) return txn(locked).commit();

  const std::uint64_t size = locked.segment.keys[id].size;
  txn(locked).add(locked.segment.groups[entry.group].disk_bytes, size);
  set_disk_copy(locked, id, *copy);
  record_event(locked, Event::kSpilled, id, size);
}

void finish_read(Locked& locked, Id id, bool succeeded) {
  BlockEntry& entry = locked.entry(id);
  if (succeeded) {
    txn(locked).set(entry.place, Place::kResident);
    if (entry.phase == Phase::kSealed) enter_cache(locked, id);
  } else {
    release_memory(locked, id);
  }
  republish(locked, id);
  txn(locked).commit();
  settle(locked, id);
  locked.wake_job_waiters();
}

std::optional<Location> take_discard(Locked& locked) {
  const Id id = pop(locked, locked.control.discard_queue);
  if (id == kNil) return std::nullopt;
  free_entry(locked, id);
  txn(locked).commit();
  locked.wake_job_waiters();
  return disk_copy_of(locked.entry(id));
}

std::vector<Location> all_disk_copies(const Locked& locked) {
  std::vector<Location> copies;
  for (Id id = 1; id <= locked.control.blocks.high_water; ++id) {
    const BlockEntry& entry = locked.entry(id);
    if (entry.phase != Phase::kFree && entry.disk_file != 0) copies.push_back(disk_copy_of(entry));
  }
  return copies;
}

void requeue_interrupted_jobs(Locked& locked) {
  for (Id id = 1; id <= locked.control.blocks.high_water; ++id) {
    BlockEntry& entry = locked.entry(id);
    if (entry.phase == Phase::kDoomed && entry.place == Place::kReading) {
      finish_read(locked, id, false);
    } else if (entry.phase == Phase::kSealed && entry.place == Place::kReading) {
      txn(locked).set(entry.place, Place::kAwaitingRead);
      locked.control.read_queue.push_back(txn(locked), locked.queue_links(), id);
      txn(locked).commit();
    } else if (entry.phase == Phase::kSealed && entry.copy == Copy::kWriting) {
      queue_write(locked, id);
      txn(locked).commit();
    }
  }
}

}  // namespace spillway::store
