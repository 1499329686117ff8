#include "shm/store/blocks.hpp"

#include "shm/store/cache.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/events.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/memory.hpp"
#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

alloc::Column<alloc::Logged<Id>> free_entry_links(const Segment& segment) {
  return {segment.entries, segment.entries->in_list.next};
}

void leave_drafts(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  segment::Slot& slot = locked.segment.slots[entry.holder];
  slot.drafts.erase(txn(locked), locked.list_links(), id);
  txn(locked).subtract(slot.unsealed_bytes, entry.charged);
}

void leave_sealed(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  segment::Group& group = locked.segment.groups[entry.group];
  if (entry.place == Place::kResident) leave_cache(locked, id);
  txn(locked).subtract(group.sealed_blocks, 1);
  if (entry.copy == Copy::kPresent) {
    txn(locked).subtract(group.disk_bytes, locked.segment.keys[id].size);
  } else if (entry.copy != Copy::kNone) {
    // A write in flight only reads the extent, and its result will be thrown away.
    if (entry.copy == Copy::kQueued)
      locked.control.write_queue.erase(txn(locked), locked.queue_links(), id);
    txn(locked).set(entry.copy, Copy::kNone);
    locked.wake_job_waiters();
  }
}

void queue_discard(Locked& locked, Id id) {
  txn(locked).set(locked.entry(id).phase, Phase::kDiscarded);
  locked.control.discard_queue.push_back(txn(locked), locked.queue_links(), id);
  locked.wake_coordinator();
}

void bury(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  if (entry.owned) clear_owners(locked.segment, id);
  locked.control.watched.erase(txn(locked), locked.list_links(), id);
  release_memory(locked, id);
  forget_name(locked, id);
  if (entry.disk_file != 0) {
    queue_discard(locked, id);
  } else {
    free_entry(locked, id);
  }
  republish(locked, id);
}

}  // namespace

Id take_entry(Locked& locked, Phase phase, Pool pool, Id holder) {
  const Id id = locked.control.blocks.take(txn(locked), free_entry_links(locked.segment));
  BlockEntry& entry = locked.entry(id);
  txn(locked).set(entry.phase, phase);
  txn(locked).init(entry.lru.key, 0);
  txn(locked).init(entry.type, kRawBytes);
  txn(locked).init(entry.charged, 0);
  txn(locked).init(entry.disk_file, 0);
  txn(locked).init(entry.group, kNil);
  txn(locked).init(entry.holder, holder);
  txn(locked).init(entry.copy, Copy::kNone);
  txn(locked).init(entry.pool, pool);
  txn(locked).init(entry.owned, false);
  entry.abandoned.store(false, std::memory_order_relaxed);
  txn(locked).init(locked.segment.keys[id].start,
                   locked.segment.layout.pools.offset);  // For an empty block.
  return id;
}

void free_entry(Locked& locked, Id id) {
  txn(locked).set(locked.entry(id).phase, Phase::kFree);
  locked.control.blocks.give_back(txn(locked), free_entry_links(locked.segment), id);
}

Result<Id> open_draft(Locked& locked, const Name& name, std::string_view group_text, Level level,
                      bool owned) {
  if (name.text.size() > kInlineNameLength) {
    if (Status room = locked.reserve_rows(segment::Table::kNameTails); !room) return room;
  }
  const Result<Id> group = find_or_add_group(locked, group_text);
  if (!group) return group.status();

  const Id id = take_entry(locked, Phase::kDraft, traits(level).pool, locked.own_slot());
  BlockEntry& entry = locked.entry(id);
  txn(locked).init(entry.group, *group);
  txn(locked).init(entry.level, level);
  txn(locked).init(entry.owned, owned);
  txn(locked).add(locked.segment.groups[*group].members, 1);
  locked.segment.slots[locked.own_slot()].drafts.push_back(txn(locked), locked.list_links(), id);
  link_name(locked, id, name);
  txn(locked).commit();
  return id;
}

Status name_taken(std::string_view name) {
  return {Code::kAlreadyExists,
          "block " + quoted(name) + " exists; remove it first, or ask to replace it"};
}

void abandon(const Segment& segment, Id id) {
  segment.entries[id].abandoned = true;
  request_sweep(segment);
}

Status seal(Locked& locked, Id id, std::uint64_t size, TypeTag type, bool replace) {
  const Id replaced = find_sealed_namesake(locked, id);
  if (replaced != kNil && !replace) return name_taken(name_of(locked.segment, id));
  BlockEntry& entry = locked.entry(id);
  segment::Group& group = locked.segment.groups[entry.group];
  // Left by a stream that failed on its way to disk, and stayed in memory.
  if (entry.place == Place::kResident && entry.disk_file != 0) {
    if (Status discarded = discard_draft_copy(locked, id); !discarded) return discarded;
  }
  if (entry.place == Place::kResident && alloc::charge_for(size) < entry.charged) {
    if (Status room = locked.reserve_extents(); !room) return room;
    shrink_memory(locked, id, alloc::charge_for(size));
  }
  // An empty stream that was refused its first extent has no place, and needs none.
  if (entry.place == Place::kNone && entry.disk_file == 0) {
    txn(locked).set(entry.place, Place::kResident);
  }

  leave_drafts(locked, id);
  txn(locked).set(entry.phase, Phase::kSealed);
  txn(locked).set(entry.type, type);
  txn(locked).set(locked.segment.keys[id].size, size);
  txn(locked).add(group.sealed_blocks, 1);
  txn(locked).set(group.level, entry.level);
  txn(locked).add(locked.control.statistics.puts, 1);
  if (entry.place == Place::kResident) {
    enter_cache(locked, id);
  } else {
    txn(locked).set(entry.copy, Copy::kPresent);
    txn(locked).add(group.disk_bytes, size);
  }
  republish(locked, id);
  if (replaced != kNil) {
    // A lookup that passed the new block as a draft must not go on to find the old one gone.
    restart_lookups(locked, id);
    doom(locked, replaced);
  }
  txn(locked).commit();

  if (replaced != kNil) settle(locked, replaced);
  locked.wake_name_waiters(locked.segment.keys[id].tag);
  record_event(locked, Event::kStored, id, size);
  return {};
}

Status discard_draft_copy(Locked& locked, Id id) {
  BlockEntry& draft = locked.entry(id);
  if (draft.disk_file == 0) return {};
  if (Status room = locked.reserve_rows(segment::Table::kBlocks); !room) return room;
  const Id carrier = take_entry(locked, Phase::kDiscarded, draft.pool, kNil);
  txn(locked).init(locked.entry(carrier).disk_file, draft.disk_file);
  txn(locked).init(locked.entry(carrier).disk_offset, draft.disk_offset);
  txn(locked).init(locked.entry(carrier).disk_length, draft.disk_length);
  queue_discard(locked, carrier);
  txn(locked).set(draft.disk_file, 0);
  txn(locked).commit();
  return {};
}

void doom(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  if (entry.place == Place::kAwaitingExtent) refuse_placement(locked, id);
  if (entry.place == Place::kAwaitingRead) release_memory(locked, id);
  if (entry.phase == Phase::kDraft) {
    leave_drafts(locked, id);
    locked.wake_name_waiters(locked.segment.keys[id].tag);
  } else {
    leave_sealed(locked, id);
  }
  txn(locked).subtract(locked.segment.groups[entry.group].members, 1);
  retire_group_if_unused(locked, entry.group);
  txn(locked).set(entry.phase, Phase::kDoomed);
  locked.control.watched.push_back(txn(locked), locked.list_links(), id);
  republish(locked, id);
  unlink_name(locked, id);
}

void settle(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  const bool doomed = entry.phase == Phase::kDoomed;
  if (!doomed && !entry.parked) return;
  // The coordinator settles it again when it is done with the extent.
  if (doomed && (entry.place == Place::kReading || locked.control.move.block == id)) return;
  // Orders the published kWatched before the pins: an unpin that we miss will see that flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (is_pinned(locked.segment, id)) return;
  if (doomed) {
    bury(locked, id);
  } else {
    unpark(locked, id);
  }
  txn(locked).commit();
}

void remove_block(Locked& locked, Id id) {
  doom(locked, id);
  txn(locked).commit();
  settle(locked, id);
}

void disown(Locked& locked, Id id, Id slot) {
  // The bit goes last, so that after a kill the reaper still finds the block.
  if (locked.entry(id).phase == Phase::kSealed &&
      !is_pinned(locked.segment, id, PinKind::kOwner, slot)) {
    remove_block(locked, id);
  }
  locked.segment.pin_row(slot)[id] &= static_cast<std::uint8_t>(kViewOrHold);
}

}  // namespace spillway::store
