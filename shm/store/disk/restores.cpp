#include "shm/store/disk/restores.hpp"

#include <algorithm>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/readers.hpp"

namespace spillway::store {
namespace {

alloc::Logged<Id>* find_read(segment::Slot& slot, Id id) {
  const auto found = std::ranges::find(slot.reads, id, &alloc::Logged<Id>::get);
  return found == slot.reads.end() ? nullptr : &*found;
}

void end_read(Locked& locked, alloc::Logged<Id>& read, bool succeeded) {
  const Id id = read;
  txn(locked).set(read, kNil);
  advance(locked, id, succeeded ? Step::kFinishRead : Step::kLoseMemory);
  txn(locked).commit();
  settle(locked, id);
  if (!locked.control.placement_queue.empty()) locked.wake_coordinator();
}

}  // namespace

bool can_note_read(const Locked& locked) {
  return find_read(locked.segment.slots[locked.own_slot()], kNil) != nullptr;
}

void note_reader(Locked& locked, Id id) {
  locked.entry(id).notes &= static_cast<std::uint8_t>(~BlockEntry::kAbandoned);
  txn(locked).set(*find_read(locked.segment.slots[locked.own_slot()], kNil), id);
}

bool take_read(Locked& locked, Id id) {
  if (!can_note_read(locked)) return false;
  note_reader(locked, id);
  advance(locked, id, Step::kStartRead);
  txn(locked).commit();
  return true;
}

Status restore(Lock& lock, Id id, const segment::WaitLimit& wait_limit, Timeout for_the_lock,
               ReadBatch* batch) {
  const Segment& segment = lock.segment;
  const alloc::Extent& extent = segment.keys[id].extent;
  const std::span into(segment.writable(extent.start), extent.length());
  const std::uint32_t process = segment::fork_depth();
  lock.release();
  Location tried;
  std::atomic<segment::Wait>& waiting_for = segment.slots[lock.own_slot()].waiting_for;
  waiting_for.store(segment::Wait::kDisk, std::memory_order_relaxed);
  Status read = read_copy(segment, lock.tenure(), id, 0, into, wait_limit, tried, batch);
  if (segment::fork_depth() != process) return read;  // A signal handler's child.
  waiting_for.store(segment::Wait::kNothing, std::memory_order_relaxed);

  if (Status acquired = lock.acquire({.timeout = for_the_lock}); !acquired) {
    abandon(segment, id);
    return read ? acquired : read;
  }
  if (read.code() == Code::kCorrupt) read = lose_if_still_at(lock, id, tried, read);
  finish_restore(lock, id, read.ok());
  lock.release();
  return read;
}

void finish_restore(Locked& locked, Id id, bool succeeded) {
  end_read(locked, *find_read(locked.segment.slots[locked.own_slot()], id), succeeded);
}

std::optional<Id> reader_of(const Segment& segment, Id id) {
  if (id == kNil || segment.entries[id].place() != Place::kReading) return std::nullopt;
  for (Id slot = 0; slot < std::max(segment.control.slot_limit.load(), segment::kFirstWorkerSlot);
       ++slot) {
    if (find_read(segment.slots[slot], id) != nullptr) return slot;
  }
  return std::nullopt;
}

void give_up_reads(Locked& locked, Id slot) {
  for (alloc::Logged<Id>& read : locked.segment.slots[slot].reads) {
    if (read != kNil) end_read(locked, read, false);
  }
}

void give_up_abandoned_reads(Locked& locked) {
  for (Id slot = 0; slot < std::max(locked.control.slot_limit.load(), segment::kFirstWorkerSlot);
       ++slot) {
    for (alloc::Logged<Id>& read : locked.segment.slots[slot].reads) {
      if (read != kNil && (locked.entry(read).notes & BlockEntry::kAbandoned) != 0)
        end_read(locked, read, false);
    }
  }
}

}  // namespace spillway::store
