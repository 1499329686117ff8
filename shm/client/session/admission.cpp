#include "shm/client/session/admission.hpp"

#include <thread>

#include "shm/client/session/failures.hpp"
#include "shm/client/write/staging.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/eviction/disk_eviction.hpp"
#include "shm/store/eviction/eviction.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/placement/obstacles.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/transactions/life.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::detail {
namespace {

// A large request can lose its written victims to small ones for ever. After this many waits it
// makes other evictors queue behind it. The claim lapses unless renewed, so a kill cannot leave it.
class Precedence {
 public:
  static constexpr int kWaitsBeforeClaim = 3;

  explicit Precedence(const segment::Segment& segment, Pool pool)
      : until_(segment.pool(pool).precedence_until_ns), job_done_(segment.control.job_done) {}
  Precedence(const Precedence&) = delete;
  Precedence& operator=(const Precedence&) = delete;
  ~Precedence() {
    if (!ours_) return;
    until_ = 0;
    job_done_.notify();
  }

  bool is_anothers() const {
    std::int64_t until = until_.load(std::memory_order_relaxed);
    if (ours_ || until == 0) return false;
    const std::int64_t left = until - store::monotonic_ns();
    if (left <= 0) until_.compare_exchange_strong(until, 0);  // Small puts look only for a 0.
    return left > 0 && left <= kLongest;  // Further off is a clock not to be trusted.
  }
  void claim() {
    ours_ = true;
    renew();
  }
  void renew() {
    if (ours_) until_ = store::monotonic_ns() + kLongest;
  }

 private:
  static constexpr std::int64_t kLongest =
      std::chrono::nanoseconds(3 * segment::Deadline::kSlice).count();

  std::atomic<std::int64_t>& until_;
  segment::Signal& job_done_;
  bool ours_ = false;
};

Status spill_failed(const segment::DiskStatistics& disk) {
  return from_the_disk({disk.last_write_code, "cannot spill blocks to make room: " +
                                                  segment::load_text(disk.last_error)});
}

// No live block goes while an expired one could, whether or not the coordinator keeps up.
Result<std::size_t> remove_some_expired(SessionLock& locked) {
  return store::remove_expired(locked, store::Lock::kWorkPerLockHold, locked.session.wait_limit());
}

// Asks the store to evict until it has, and does without the lock whatever it needs done first.
class Evictor {
 public:
  Evictor(SessionLock& locked, const RoomRequest& room)
      : locked_(locked),
        room_(room),
        request_{.pool = room.pool, .exempt_group = room.exempt_group, .extent = room.extent},
        precedence_(locked.segment, room.pool) {}

  Result<Room> evict(const Shortfall& shortfall) {
    std::uint64_t need_at_last_expiry = UINT64_MAX;
    while (!verdict_) {
      store::reconcile_stashes(locked_, room_.pool);
      const std::optional<std::uint64_t> need = shortfall();
      if (need.value_or(0) == 0) return need ? Room::kMade : Room::kFull;
      // For as long as that helps: the expired blocks may all be elsewhere.
      if (*need < need_at_last_expiry && store::expiry_is_due(locked_.segment)) {
        need_at_last_expiry = *need;
        if (const auto removed = remove_some_expired(locked_); !removed) return removed.status();
        continue;
      }
      request_.need = *need;
      const Status status = precedence_.is_anothers()
                                ? locked_.await_job({store::Job::Kind::kWrite},
                                                    [&] { return !precedence_.is_anothers(); })
                                : try_once();
      if (!status) return status;
    }
    if (*verdict_ == Room::kFull && request_.kind != 0) return spill_failed(disk());
    return *verdict_;
  }

  Result<Room> drop_one() {
    request_.kind = alloc::EvictionFlags::kDroppable;
    while (!verdict_) {
      if (Status status = try_once(); !status) return status;
    }
    return *verdict_;
  }

 private:
  using Outcome = store::EvictionOutcome::Kind;

  const segment::DiskStatistics& disk() const { return locked_.control.statistics.disk; }

  Status try_once() {
    const store::EvictionOutcome outcome = store::evict(locked_, request_);
    request_.in_a_storm = false;
    switch (outcome.kind) {
      case Outcome::kDone:
      case Outcome::kTooFew:
        verdict_ = outcome.kind == Outcome::kDone ? Room::kMade : Room::kFull;
        return {};
      case Outcome::kPause:
        rebuilds_ = 0;
        precedence_.renew();
        return locked_.let_others_in(locked_.session.wait_limit());
      case Outcome::kRebuild:
        return rebuild();
      case Outcome::kCountPins:
        return count_pins();
      case Outcome::kFindRoom:
        return look_past_obstacles();
      default:
        return await_victim(outcome);
    }
  }

  // Two lists are enough unless others get in between, or too few blocks are of the wanted kind.
  Status rebuild() {
    if (request_.kind != 0 && rebuilds_ >= 1) {
      verdict_ = Room::kFull;
      return {};
    }
    if (rebuilds_ >= 2 && !request_.counted) return count_pins();
    request_.in_a_storm = rebuilds_ >= 2;
    if (rebuilds_ == 2) storm_began_ = segment::Clock::now();
    // A few are no sign of a hang, even to a caller with a timeout of zero.
    if (rebuilds_ > 8 &&
        std::chrono::floor<Timeout>(segment::Clock::now() - storm_began_) > locked_.limit())
      return segment::Deadline({locked_.limit()}).timed_out("a block that can be evicted");
    return store::rebuild_for(locked_, request_, rebuilds_++, locked_.session.wait_limit());
  }

  std::uint64_t shortfall_of(std::uint32_t kind) const {
    return store::unpinned_shortfall(locked_.segment, request_.pool, request_.exempt_group, kind,
                                     request_.need);
  }

  // No block is dropped for a request that a failed write could still defeat.
  Status count_pins() {
    const segment::CacheTotals& cached = locked_.segment.pool(request_.pool).cached;
    const bool mixed =
        request_.kind == 0 && cached.droppable_blocks != 0 && cached.spillable_blocks != 0;
    locked_.release();
    if (shortfall_of(request_.kind) != 0) verdict_ = Room::kFull;
    const std::uint64_t unwritten =
        mixed && !verdict_ ? shortfall_of(alloc::EvictionFlags::kNeedsNoWrite) : 0;
    request_.counted = unwritten == 0;
    if (Status status = locked_.lock(); !status || request_.counted) return status;

    if (waits_with_errors_ > 1) return spill_failed(disk());
    const std::uint64_t errors = disk().writes.errors;
    const Result<Id> last = store::write_coldest(locked_, request_.pool, request_.exempt_group,
                                                 unwritten, locked_.session.wait_limit());
    request_.counted = last && *last == kNil;
    return last && *last != kNil ? await_write(*last, errors) : last.status();
  }

  Status look_past_obstacles() {
    locked_.release();
    store::ObstacleWatch watch(locked_.segment, room_.pool, room_.extent, room_.growing,
                               room_.exempt_group);
    auto room = watch.look();
    for (; !room; room = watch.look()) {
      if (locked_.session.interrupted()) return segment::Deadline::interruption();
      std::this_thread::sleep_for(store::kObstaclePoll);
    }
    request_.extent = 0;
    if (room->soon.empty() && !(store::can_overreach(locked_.segment, room_.pool) &&
                                segment::require_room_to_grow("the pool", room_.extent)))
      verdict_ = Room::kObstructed;
    return locked_.lock();
  }

  Status await_victim(const store::EvictionOutcome& outcome) {
    rebuilds_ = 0;
    // Only a write of our own asking is a verdict: an older one may have met a fault that has since
    // been mended. But other workers may requeue our victim before we see it fail.
    const bool failed = outcome.found == store::Copy::kFailed;
    if (request_.kind == 0 && ((failed && outcome.victim == queued_) || waits_with_errors_ > 2)) {
      request_.kind = alloc::EvictionFlags::kNeedsNoWrite;
      request_.counted = false;
      return {};
    }
    queued_ = failed || outcome.found == store::Copy::kNone ? outcome.victim : kNil;
    return await_write(outcome.victim, disk().writes.errors);
  }

  Status await_write(Id victim, std::uint64_t errors) {
    if (++waits_ > Precedence::kWaitsBeforeClaim) precedence_.claim();
    Status waited = locked_.await_job({.block = victim}, [&] {
      precedence_.renew();
      return !store::still_busy(locked_.segment, victim);
    });
    waits_with_errors_ = disk().writes.errors == errors ? 0 : waits_with_errors_ + 1;
    return waited;
  }

  SessionLock& locked_;
  RoomRequest room_;
  store::EvictionRequest request_;
  Precedence precedence_;
  std::optional<Room> verdict_;
  segment::Clock::time_point storm_began_;
  Id queued_ = kNil;  // The victim last waited for, if it was we who queued its write.
  int rebuilds_ = 0;
  int waits_ = 0;
  int waits_with_errors_ = 0;
};

}  // namespace

Result<Room> make_room(SessionLock& locked, const RoomRequest& request,
                       const Shortfall& shortfall) {
  return Evictor(locked, request).evict(shortfall);
}

Status make_room_in_table(SessionLock& locked, segment::Table table, std::string_view group) {
  Status grown = store::grow(locked, table, locked.session.wait_limit());
  if (grown || !locked.held() || table != segment::Table::kBlocks) return grown;
  if (const Id first = locked.control.discard_queue.first; first != kNil) {
    return locked.await_job({store::Job::Kind::kDiscard}, [&] {
      return locked.control.discard_queue.first != first || store::has_free_row(locked, table);
    });
  }
  if (store::expiry_is_due(locked.segment)) {
    const Result<std::size_t> removed = remove_some_expired(locked);
    if (!removed || *removed != 0) return removed.status();
  }
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const Id exempt = store::exempted_by(store::find_group(locked, group));
    const auto& own = locked.segment.groups[exempt].cached[static_cast<std::size_t>(pool)];
    if (locked.segment.pool(pool).cached.droppable_blocks == own.droppable_blocks) continue;
    const Result<Room> room = Evictor(locked, {pool, exempt, 0}).drop_one();
    if (!room || *room == Room::kMade) return room.status();
  }
  if (store::evicts_when_full(locked.segment)) {
    const Result<bool> evicted = store::evict_rows_from_disk(locked, locked.session.wait_limit());
    // Another worker may have taken them all while we looked.
    if (!evicted || *evicted || !locked.control.discard_queue.empty()) return evicted.status();
    // Staged blocks can be evicted once they are written.
    const Result<bool> written = await_staged_write(locked);
    if (!written || *written) return written.status();
  }
  return store::has_free_row(locked, table) ? Status() : grown;
}

Status await_growth(SessionLock& locked, Id id) {
  const segment::Segment& segment = locked.segment;
  const Pool pool = locked.entry(id).pool;
  const auto awaits = [&] { return store::awaits_placement(locked.entry(id).condition); };
  const auto limit = [&] { return alloc::arena_for(segment.pool(pool).ledger.unified); };
  // Not in the hole that compaction is making for another.
  const auto try_to_place = [&] {
    return awaits() && locked.control.move.block == kNil &&
           segment.pool(pool).arena.cursor == kNil && store::retry_placement(locked, id);
  };
  for (bool is_served = true; awaits() && store::backed_bytes(segment, pool) < limit();) {
    if (is_served) {
      const std::uint64_t steps = segment.control.progress.compaction;
      locked.release();
      is_served = segment.file.is_locked(segment::kCoordinatorSlot) &&
                  segment.control.job_done.wait_until(
                      segment::Clock::now() + segment::Deadline::kSlice,
                      [&] { return !awaits() || segment.control.progress.compaction != steps; });
      if (locked.session.interrupted()) return segment::Deadline::interruption();
      if (Status again = locked.lock(); !again) return again;
      continue;
    }
    if (try_to_place() || store::find_hole_for(locked, id) != store::ExtentId::kNone) break;
    const Result<bool> grown =
        store::back_more(locked, {pool, limit(), store::wanted_size(segment, id)},
                         locked.session.wait_limit(locked.limit()));
    if (!locked.held()) return grown.status();
    if (!grown || !*grown || try_to_place()) break;
  }
  return {};
}

Status await_placement(SessionLock& locked, Id id, const std::atomic<bool>* cancelled) {
  const auto is_decided = [&] {
    return !store::awaits_placement(locked.entry(id).condition) ||
           (cancelled != nullptr && *cancelled);
  };
  if (Status grown = await_growth(locked, id); !grown || is_decided()) return grown;
  // Spares may be all that is in the way, and the coordinator may be down.
  if (const std::uint64_t stashes = locked.control.open_stashes; stashes != 0) {
    if (Status closed = store::close_stashes(locked, stashes, locked.session.wait_limit()); !closed)
      return closed;
    if (locked.control.placement_queue.first == id && locked.control.move.block == kNil)
      store::retry_placement(locked, id);
  }
  while (!is_decided()) {  // What we saw without the lock may have been rolled back.
    if (Status waited = locked.await_job({store::Job::Kind::kPlacement}, is_decided); !waited)
      return waited;
  }
  return {};
}

}  // namespace spillway::detail
