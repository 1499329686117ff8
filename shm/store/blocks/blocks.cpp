#include "shm/store/blocks/blocks.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/blocks/revocation.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/internal/ending.hpp"
#include "shm/store/internal/expiring.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/statistics/disk_traffic.hpp"
#include "shm/store/statistics/events.hpp"

namespace spillway::store {
namespace {

Id take_named_row(Locked& locked, const NewBlock& block) {
  const Id group =
      block.group.empty() ? segment::kUngrouped : find_or_add_group(locked, block.group);
  const Id id = take_row(locked, traits(block.level).pool, group);
  txn(locked).init(locked.entry(id).level, block.level);
  write_name(locked, id, block.name);
  return id;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void commit_in_place_of(Locked& locked, Id replaced) {
  // A lookup that passed the new block's place must not go on to find the old one gone.
  restart_lookups(locked.segment, txn(locked), replaced);
  prefetch_neighbours(locked.segment, replaced);
  advance_from(locked, replaced, kInMemoryOnly, Step::kDoom);
  txn(locked).commit();
  settle(locked, replaced);
}

Id take_whole_row(Locked& locked, const NewBlock& block, std::uint64_t length, TypeTag type,
                  const Times& times) {
  const Id id = take_named_row(locked, block);
  txn(locked).init(locked.entry(id).sealed_at, times.sealed_at);
  if (times.expires_at != 0) set_expiry(locked, id, times.expires_at);
  txn(locked).init(locked.entry(id).type, type);
  txn(locked).init(locked.segment.keys[id].extent.measure, alloc::Extent::for_payload(length));
  return id;
}

// `give_extent` is called with the row, unless the block is empty.
template <typename GiveExtent>
void store_whole(Locked& locked, const NewBlock& block, const NameSite& site, std::uint64_t length,
                 TypeTag type, Step step, GiveExtent give_extent) {
  const Id id =
      take_whole_row(locked, block, length, type, times_from_now(block.ttl, block.expires_at));
  if (length != 0) give_extent(id);
  advance_fresh(locked, id, step);
  link_name(locked.segment, txn(locked), id, site);
  commit_sealed(locked, id, site.sealed, length);
  keep_chains_short(locked);
}

void trim_to(Locked& locked, Id id, std::uint64_t length) {
  alloc::Extent& extent = locked.segment.keys[id].extent;
  const std::uint64_t measure = alloc::Extent::for_payload(length);
  const std::uint64_t surplus = extent.size() - alloc::charge_for(length);
  if (surplus != 0) {
    Extents extents = locked.extents(locked.entry(id).pool);
    if (length == 0) {
      extents.remove(txn(locked), id);
    } else {
      extents.adjust(txn(locked), id, extent.start, measure);
    }
    change_charge(locked, id, -surplus);
  }
  txn(locked).set(extent.measure, measure);
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void bury(Locked& locked, Id id) {
  if (locked.entry(id).disk_file != 0) {
    advance(locked, id, Step::kDiscard);
  } else if (locked.entry(id).phase() == Phase::kDoomed) {
    advance_from(locked, id, {Phase::kDoomed, Place::kResident}, Step::kFree);
  } else {
    advance_from(locked, id, kInMemoryOnly, Step::kFree);
  }
  txn(locked).commit();
}

[[gnu::noinline]] Status revoked(const Segment& segment, Id draft) {
  return {Code::kAlreadyExists, "block " + quote_name(name_of(segment, draft)) +
                                    " was removed while it was being computed"};
}

void doom(Locked& locked, Id id) {
  advance(locked, id, Step::kDoom);
  txn(locked).commit();
  settle(locked, id);
}

}  // namespace

void commit_sealed(Locked& locked, Id id, Id replaced, std::uint64_t length) {
  if (replaced == kNil) {
    txn(locked).commit();
  } else {
    commit_in_place_of(locked, replaced);
  }
  record_event(locked, Event::kStored, id, length);
}

std::optional<Table> lacking_row(const Locked& locked, const NewBlock& block) {
  if (!has_free_row(locked, Table::kBlocks)) return Table::kBlocks;
  return lacking_row_beside(locked, block);
}

std::optional<Table> lacking_row_beside(const Locked& locked, const NewBlock& block) {
  if (block.name.text.size() > kInlineNameLength && !has_free_row(locked, Table::kNameTails))
    return Table::kNameTails;
  if (!block.group.empty() && !has_free_row(locked, Table::kGroups) &&
      find_group(locked, block.group) == kNil) {
    return Table::kGroups;
  }
  if ((block.ttl != kForever || block.expires_at != 0) && !next_row_can_expire(locked))
    return Table::kExpiries;
  return std::nullopt;
}

[[gnu::hot, gnu::flatten]] Id open_draft(Locked& locked, const NewBlock& block,
                                         const NameSite& site, bool owned, std::uint64_t charge) {
  const Pool pool = traits(block.level).pool;
  Extents extents = locked.extents(pool);
  const bool admitted = charge != 0 && charge <= locked.segment.pool(pool).ledger.free();
  const ExtentId upper = admitted ? extents.find_hole(charge) : ExtentId::kNone;
  const Id id = take_named_row(locked, block);
  txn(locked).init(locked.entry(id).owned, owned);
  if (upper == ExtentId::kNone) {
    advance_fresh(locked, id, Step::kClaim);
  } else {
    txn(locked).init(locked.segment.keys[id].extent.measure, alloc::Extent::of_size(charge));
    extents.insert(txn(locked), id, upper);
    advance_fresh(locked, id, Step::kClaimInPool);
  }
  link_name(locked.segment, txn(locked), id, site);
  txn(locked).commit();
  keep_chains_short(locked);
  if (upper != ExtentId::kNone)
    note_pressure(locked, pool, charge, exempted_by(group_of(locked.segment, id)));
  return id;
}

[[gnu::hot, gnu::flatten]] bool store_small(Locked& locked, const NewBlock& block,
                                            const NameSite& site, std::span<const std::byte> bytes,
                                            TypeTag type) {
  const Pool pool = traits(block.level).pool;
  const std::uint64_t charge = alloc::charge_for(bytes.size());
  Extents extents = locked.extents(pool);
  const ExtentId upper = bytes.empty() ? ExtentId::kNone : extents.find_hole(charge);
  if (upper == ExtentId::kNone && !bytes.empty()) return false;
  Id group = kNil;
  store_whole(locked, block, site, bytes.size(), type, Step::kStore, [&](Id id) {
    extents.insert(txn(locked), id, upper);
    // After a rollback these are bytes in a hole.
    std::memcpy(locked.segment.writable(extents[id].start), bytes.data(), bytes.size());
    group = group_of(locked.segment, id);
  });
  note_pressure(locked, pool, charge, exempted_by(group));
  return true;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] bool store_staged(Locked& locked, const NewBlock& block,
                                                            const NameSite& site,
                                                            std::span<const std::byte> bytes,
                                                            TypeTag type) {
  const ExtentId upper =
      can_stage_blocks(locked.segment) ? find_staging_hole(locked, bytes.size()) : ExtentId::kNone;
  if (upper == ExtentId::kNone) return false;
  store_whole(locked, block, site, bytes.size(), type, Step::kStoreStaged, [&](Id id) {
    locked.staged_extents().insert(txn(locked), id, upper);
    std::copy_n(bytes.begin(), bytes.size(), payload_of(locked.segment, id).begin());
  });
  return true;
}

[[gnu::hot, gnu::flatten]] Id store_on_disk(Locked& locked, const NewBlock& block,
                                            const NameSite& site, std::uint64_t length,
                                            TypeTag type, const Times& times,
                                            const iouring::Location& copy) {
  const Id id = take_whole_row(locked, block, length, type, times);
  BlockEntry& entry = locked.entry(id);
  txn(locked).init(entry.disk_file, copy.file);
  txn(locked).init(entry.disk_offset, static_cast<std::uint32_t>(copy.offset));
  txn(locked).init(entry.disk_length, static_cast<std::uint32_t>(copy.length));
  touch(locked.segment, id);
  advance_fresh(locked, id, Step::kStoreOnDisk);
  link_name(locked.segment, txn(locked), id, site);
  txn(locked).commit();
  keep_chains_short(locked);
  return id;
}

[[gnu::noinline]] Status name_taken(std::string_view name) {
  return {Code::kAlreadyExists,
          "block " + quote_name(name) + " exists; remove it first, or ask to replace it"};
}

[[gnu::hot, gnu::flatten]] Status seal(Locked& locked, Id id, std::uint64_t size, TypeTag type,
                                       bool replace, const Times& times,
                                       const std::optional<Predecessor>& predecessor) {
  if (is_revoked(locked, id)) return revoked(locked.segment, id);
  latch_beside(locked, id);
  Id replaced = find_sealed_namesake(locked, id);
  if (replaced != kNil && has_expired(locked, replaced))
    expire(locked, std::exchange(replaced, kNil));
  if (predecessor && !predecessor->is(locked.segment, replaced))
    return name_has_changed(name_of(locked.segment, id));
  if (replaced != kNil && !replace) return name_taken(name_of(locked.segment, id));
  BlockEntry& entry = locked.entry(id);
  if (entry.place() == Place::kResident) {
    trim_to(locked, id, size);
  } else {  // Staged, on disk, or an empty stream that was refused its first extent.
    txn(locked).set(locked.segment.keys[id].extent.measure, alloc::Extent::for_payload(size));
  }
  txn(locked).set(entry.type, type);
  if (times.expires_at != 0) set_expiry(locked, id, times.expires_at);
  if (entry.disk_file != 0) {
    touch(locked.segment, id);
    finish_frames_of(locked.segment, id);
    advance(locked, id, Step::kSealOnDisk);
  } else if (is_staged(entry.condition)) {
    advance(locked, id, Step::kSealStaged);
  } else {
    advance_from(locked, id, {Phase::kDraft, Place::kResident}, Step::kSealInMemory);
  }
  txn(locked).set(entry.sealed_at, times.sealed_at);  // Last, as the step reads `writer`.
  commit_sealed(locked, id, replaced, size);
  return {};
}

Status discard_draft_copy(Lock& lock, Id id, const segment::WaitLimit& wait_limit) {
  BlockEntry& draft = lock.entry(id);
  drop_frames(lock, id);
  if (is_staged(draft.condition)) give_up_memory(lock, id);
  if (draft.disk_file == 0) return {};
  if (Status room = ensure_free_row(lock, Table::kBlocks, wait_limit); !room) return room;
  const Id carrier = take_row(lock, draft.pool, kNil);
  txn(lock).init(lock.entry(carrier).disk_file, draft.disk_file);
  txn(lock).init(lock.entry(carrier).disk_offset, draft.disk_offset);
  txn(lock).init(lock.entry(carrier).disk_length, draft.disk_length);
  advance(lock, carrier, Step::kCarryCopy);
  txn(lock).set(draft.disk_file, 0);
  txn(lock).commit();
  return {};
}

// Owners' marks are in no transaction, so they go only once the block is doomed for good.
void end_unpinned(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  if (is_being_moved_or_read(entry.condition)) return doom(locked, id);
  if (entry.owned) {
    advance(locked, id, Step::kDoom);
    txn(locked).commit();
    clear_owners(locked.segment, id);
  }
  bury(locked, id);
}

void remove_block(Locked& locked, Id id) {
  if (locked.entry(id).phase() == Phase::kDraft) drop_frames(locked, id);
  withdraw(locked, id);
  if (is_pinned(locked.segment, id)) return doom(locked, id);
  end_unpinned(locked, id);
}

void abandon(const Segment& segment, Id id) {
  segment::before_giving_up_by_flag();
  segment.entries[id].notes |= BlockEntry::kAbandoned;
  if (segment.entries[id].phase() == Phase::kPage)
    segment.tasks[segment.entries[id].task].page_state = segment::TaskEntry::Pages::kSomeAbandoned;
  request_cleanup(segment);
}

[[gnu::noinline]] void settle(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  const Condition condition = entry.condition;
  // The coordinator settles a doomed block again when it is done with the extent.
  if (!is_watched(condition) || (!condition.parked() && is_being_moved_or_read(condition))) return;
  // Orders the published kWatched before the pins: an unpin that we miss will see that flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (is_pinned(locked.segment, id)) return;
  if (condition.parked()) {
    advance(locked, id, Step::kUnpark);
    txn(locked).commit();
    return;
  }
  if (entry.owned) clear_owners(locked.segment, id);
  bury(locked, id);
}

void disown(Locked& locked, Id id, Id slot) {
  // The bit goes last, so that after a kill the reaper still finds the block.
  if (locked.entry(id).phase() == Phase::kSealed &&
      !is_pinned(locked.segment, id, PinKind::kOwner, slot)) {
    remove_block(locked, id);
  }
  locked.segment.pin_row(slot)[id] &= static_cast<std::uint8_t>(~mask_of(PinKind::kOwner));
}

}  // namespace spillway::store
