#include "shm/client/read/promotion.hpp"

#include "shm/client/read/disk_reads.hpp"
#include "shm/client/session/admission.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/client/session/stashes.hpp"
#include "shm/client/write/staging.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/disk/restores.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/transactions/life.hpp"
#include "shm/store/transactions/reaper.hpp"

namespace spillway::detail {
namespace {

using segment::Place;

bool can_be_promoted(const segment::BlockEntry& entry) {
  return entry.phase() == segment::Phase::kSealed && entry.place() == Place::kNone &&
         traits(entry.level).memory;
}

// Says whether it has given the block room.
Result<bool> start_promotion(SessionLock& locked, Id id, store::Reader reader) {
  const segment::BlockEntry& entry = locked.entry(id);
  const auto latch = [&] {
    return store::latch_row(locked, id, locked.session.wait_limit(locked.limit()));
  };
  if (Status latched = latch(); !latched) return latched;
  if (!store::is_staged_block(entry.condition) && !can_be_promoted(entry)) return false;
  const std::uint64_t charge = locked.segment.keys[id].extent.size();
  const alloc::Ledger& ledger = locked.segment.pool(entry.pool).ledger;
  const Id exempt = store::exempted_by(store::group_of(locked.segment, id));
  if (store::is_staged_block(entry.condition)) {
    // It is promoted from the disk, so that the pool's contents do not depend on when it got there.
    store::reconcile_stashes(locked, entry.pool);
    const std::optional<std::uint64_t> need = ledger.storage_shortfall(charge);
    if (!need || store::evictable_bytes(locked.segment, entry.pool, exempt) < *need) return false;
    if (Status written = hurry_staged_block(locked, id); !written) return written;
  }
  const auto shortfall = [&] {
    return can_be_promoted(entry) ? ledger.storage_shortfall(charge) : std::nullopt;
  };
  for (;;) {  // Either step may unlock, and so undo the other.
    const Result<Room> room = make_room(locked, {entry.pool, exempt, charge}, std::cref(shortfall));
    // A full disk must not make a spilled block unreadable: it is then read without promotion.
    if (!room && !locked.held()) return room.status();
    if (store::try_latch_row(locked, id)) {
      if (!room || *room != Room::kMade || !can_be_promoted(entry)) return false;
      store::start_restore(locked, id, reader);
      return true;
    }
    if (Status latched = latch(); !latched) return latched;
  }
}

// It reads into a spare before it changes anything, so two readers of one block may both read.
Result<bool> promote_from_stash(Session& session, const store::Found& block, Insistence insistence,
                                store::ReadBatch* batch) {
  const segment::Segment& segment = session.segment;
  const segment::BlockEntry& entry = segment.entries[block.id];
  if (!traits(entry.level).memory ||
      !store::suits_stash(segment, entry.pool, segment.keys[block.id].extent.size()))
    return false;
  Status read;
  Result<bool> promoted = from_stash(session, entry.pool, insistence, [&](store::Turn& turn) {
    if (const store::Attempt room = turn.begin_promotion(block.id); room != store::Attempt::kDone)
      return room;
    read = read_frames(session, block.id, 0, turn.room_for(block.id), batch);
    if (session.inherited()) turn.forget();  // A signal handler's child.
    return read && !session.inherited() ? turn.finish_promotion(block) : store::Attempt::kNeedsLock;
  });
  return read ? promoted : read;
}

// Readers of a group that fills its pool would otherwise all take the lock, only to be refused.
// The totals are exact unless a stash is open, or another changes them at this moment.
bool is_sure_to_be_refused(const segment::Segment& segment, Id id) {
  const Pool pool = segment.entries[id].pool;
  const Id exempt = store::exempted_by(store::group_of(segment, id));
  if (exempt == kNil || !segment.reaches(segment::Table::kGroups, exempt) ||
      store::open_stashes_of(segment, pool) != 0 || store::expiry_is_due(segment) ||
      segment.control.needs_cleanup) {
    return false;
  }
  const auto need = segment.pool(pool).ledger.storage_shortfall(segment.keys[id].extent.size());
  return !need || store::evictable_bytes(segment, pool, exempt) < *need;
}

// Says whether it has undone the read of a process that has died. It may unlock.
Result<bool> outlive_reader(SessionLock& locked, Id id) {
  const std::optional<Id> reader = store::reader_of(locked.segment, id);
  if (!reader || locked.segment.file.is_locked(*reader)) return false;
  if (*reader == segment::kCoordinatorSlot) {
    store::give_up_reads(locked, *reader);
    return true;
  }
  locked.release();
  const Result<bool> reaped = store::reap_if_dead(locked, *reader, locked.session.wait_limit());
  const Status again = reaped ? locked.lock() : reaped.status();
  return again ? reaped : again;
}

Status promote_under(SessionLock& locked, Id id, store::ReadBatch* batch) {
  const segment::BlockEntry& entry = locked.entry(id);
  for (bool may_start = true;;) {
    bool is_ours = false;
    if (std::exchange(may_start, false)) {
      const Result<bool> started = start_promotion(locked, id, store::Reader::kCaller);
      if (!started) return started.status();
      is_ours = *started && entry.place() == Place::kReading;
      if (Status grown = await_growth(locked, id); !grown) return grown;
    }
    if (is_ours || (entry.place() == Place::kAwaitingRead && store::take_read(locked, id)))
      return store::restore(locked, id, locked.session.wait_limit(), locked.limit(), batch);
    const Place place = entry.place();
    if (!store::is_being_restored(entry.condition)) return {};
    const Result<bool> undone = outlive_reader(locked, id);
    if (!undone) return undone.status();
    // After another's read has failed, it is our turn. After a refusal it is not.
    may_start = place == Place::kReading;
    if (*undone) continue;
    Status waited = locked.await_job({.block = id}, [&] { return entry.place() != place; });
    if (!waited) return waited;
  }
}

}  // namespace

Status promote(Session& session, Id id, bool insists, store::ReadBatch* batch) {
  const segment::BlockEntry& entry = session.segment.entries[id];
  // By its state, as its condition changes a moment sooner when a stash promotes it.
  const store::Found block{id, store::state_of(session.segment, id)};
  const bool rests_on_disk =
      block.state.has(store::BlockState::kAtRest) && !block.state.has(store::BlockState::kResident);
  if (rests_on_disk ? !traits(entry.level).memory
                    : !store::is_staged_block(entry.condition) && !can_be_promoted(entry) &&
                          !store::is_being_restored(entry.condition)) {
    return {};
  }
  if (!insists && !store::is_being_restored(entry.condition) &&
      is_sure_to_be_refused(session.segment, id))
    return {};
  const Insistence insistence = insists ? Insistence::kFull : Insistence::kUnlessStalled;
  const bool suits_stash = rests_on_disk && !block.state.has(store::BlockState::kWithdrawn);
  const Result<bool> promoted =
      suits_stash ? promote_from_stash(session, block, insistence, batch) : false;
  if (promoted && *promoted) return {};
  SessionLock locked(session, insistence);
  Status status = promoted ? locked.lock() : promoted.status();
  if (status) status = promote_under(locked, id, batch);
  // While a store is being stopped, nobody gets its lock.
  const bool can_do_without = status.code() == Code::kTimedOut ||
                              (status.code() == Code::kNoStore && !session.segment.stopped());
  return can_do_without && !insists ? Status() : from_the_disk(std::move(status));
}

// They are pinned, so the later ones do not evict the earlier.
Result<std::size_t> start_promotions(Session& session, std::span<const Id> ids) {
  SessionLock locked(session);
  if (Status status = locked.lock(); !status) return status;
  std::size_t started = 0;
  for (const Id id : ids) {
    const Result<bool> promoting = start_promotion(locked, id, store::Reader::kAnyone);
    if (!promoting) return promoting.status();
    started += *promoting ? 1 : 0;
    if (Status paced = locked.pace(2); !paced) return paced;
  }
  return started;
}

}  // namespace spillway::detail
