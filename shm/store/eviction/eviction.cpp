#include "shm/store/eviction/eviction.hpp"

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/internal/ending.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/statistics/events.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/group_history.hpp"

namespace spillway::store {
namespace {

using Outcome = EvictionOutcome::Kind;

void prefetch_later_victims(const Segment& segment, const alloc::ColdList& list, std::uint32_t at) {
  const std::span later = std::span(list.ids).first(list.end).subspan(at);
  if (!prefetch_victims(segment, later)) return;
  __builtin_prefetch(&record_of(segment, extent_of(segment, later[3])), 1);
  prefetch_neighbours(segment, later[2]);
}

// A pinned block is no candidate until its last unpin, so that no eviction passes it twice.
[[gnu::noinline]] void park(Locked& locked, Id id) {
  advance(locked, id, Step::kPark);
  txn(locked).commit();
  settle(locked, id);  // In case the pin went before it could see the flag.
}

// The first victims of one list, as many as one hold of the lock may evict.
class Choice {
 public:
  enum class End : std::uint8_t { kEnough, kTooFew, kBatchFull, kListSpent };

  Choice(Locked& locked, const EvictionRequest& request) : locked_(locked), request_(request) {}

  End from(alloc::ColdList& list) {
    const Segment& segment = locked_.segment;
    const alloc::UseColumns columns = use_columns(segment);
    const alloc::Returns& returns = segment.pool(request_.pool).returns;
    if (request_.in_a_storm) list.returns_seen = returns.count.get();
    if (list.returns_seen != returns.count) list.take_in(returns, columns);
    victims.clear();
    std::uint64_t total = 0;
    std::uint32_t at = list.head;
    if (list.passing_group == request_.exempt_group && request_.exempt_group != kNil)
      at = std::max<std::uint32_t>(at, list.passed_to);

    for (int work = 0; at < list.end; ++at, ++work) {
      if (work >= kMostSteps || victims.size() == victims.capacity()) return End::kBatchFull;
      const Id id = list.ids[at];
      const auto is_cold = [&] {
        return request_.in_a_storm ? list.filter().admits(columns.eviction_flags[id])
                                   : list.still_cold(columns, id);
      };
      bool cold = is_cold();
      if (cold && group_of(segment, id) != request_.exempt_group) {
        // A stash that is changing it counts as a pin. The next list has it again.
        const bool latched = try_latch_row(locked_, id);
        has_met_a_latch = has_met_a_latch || !latched;
        cold = latched && is_cold();
      }
      if (cold && group_of(segment, id) != request_.exempt_group) {
        alloc::crash_point();
        if (!is_pinned(segment, id)) {
          prefetch_later_victims(segment, list, at);
          victims.push_back(id);
          total += segment.keys[id].extent.size();
          if (total < request_.need) continue;
          ask_for_rebuild(list, at);
          return End::kEnough;
        }
        park(locked_, id);
        total -= withdraw_victim(id);
        if (too_few()) return End::kTooFew;
        cold = false;
        work += kMostSteps / static_cast<int>(Lock::kWorkPerLockHold);
      }
      if (victims.empty()) pass(list, at, cold);
    }
    return End::kListSpent;
  }

  bool too_few() const {
    return evictable_bytes(locked_.segment, request_.pool, request_.exempt_group) < request_.need;
  }

  boost::container::static_vector<Id, Lock::kWorkPerLockHold> victims;
  bool has_met_a_latch = false;

 private:
  static constexpr int kMostSteps = 8192;

  // A reader's late stamp can upset a list's order, and so get a block listed twice. Returns the
  // bytes that it stood for.
  std::uint64_t withdraw_victim(Id id) {
    const auto copies = std::ranges::remove(victims, id);
    const std::uint64_t bytes = copies.size() * locked_.segment.keys[id].extent.size();
    victims.erase(copies.begin(), copies.end());
    return bytes;
  }

  // So that the next choice starts after it.
  void pass(alloc::ColdList& list, std::uint32_t at, bool exempt) const {
    constexpr std::uint32_t kWorthRemembering = 16;
    if (!exempt && at == list.head) {
      list.head = at + 1;
    } else if (at >= list.head + kWorthRemembering) {
      list.passing_group = request_.exempt_group;
      list.passed_to = at + 1;
    }
  }

  void ask_for_rebuild(alloc::ColdList& list, std::uint32_t at) const {
    // A group that only passes its own blocks would get the same list again.
    if (at < list.rebuild_at || list.rebuild_wanted || at - list.head > list.head) return;
    list.rebuild_wanted = true;
    locked_.wake_coordinator();
  }

  Locked& locked_;
  const EvictionRequest& request_;
};

Choice::End choose(Locked& locked, Choice& choice, const EvictionRequest& request) {
  segment::PoolControl& pool = locked.segment.pool(request.pool);
  const alloc::Filter filter = candidates_of(request.pool, request.exempt_group, request.kind);
  alloc::ColdList& special =
      request.kind != 0 ? pool.coldest_of_a_kind : pool.coldest_outside_group;
  // Either list gives the same victims, but this one may reach further.
  if (special.filter() != filter)
    return request.kind != 0 ? Choice::End::kListSpent : choice.from(pool.coldest);
  const Choice::End end = choice.from(special);
  const bool relisted = end == Choice::End::kListSpent && request.kind == 0 &&
                        relist_outside_group(locked, request.pool);
  return relisted ? choice.from(special) : end;
}

bool lacks_copy(const Segment& segment, Id id) {
  return (segment.eviction_flags[id] & alloc::EvictionFlags::kNeedsNoWrite) == 0;
}

void drop(Locked& locked, Id id) {
  leave_ghost(locked.segment, id);
  note_loss(locked, id);
  note_drops(locked);
  txn(locked).add(locked.control.statistics.drops, 1);
  end_unpinned(locked, id);
}

// The bytes that it leaves are not overwritten before the commit.
[[gnu::noinline]] void move_to_staging(Locked& locked, Id id, ExtentId upper) {
  const std::span<const std::byte> bytes = payload_of(locked.segment, id);
  advance(locked, id, Step::kEvictToStaging);
  // A late reader of what was there must see the state that ended it.
  std::atomic_thread_fence(std::memory_order_release);
  if (!bytes.empty()) locked.staged_extents().take_over(txn(locked), id, upper);
  std::copy_n(bytes.begin(), bytes.size(), payload_of(locked.segment, id).begin());
  txn(locked).commit();
}

// False if a reader got there first, or it lacks both a copy and room in staging.
[[gnu::hot, gnu::flatten]] bool push_out(Locked& locked, Id id) {
  const std::uint64_t size = locked.segment.keys[id].extent.length();
  const bool unwritten = lacks_copy(locked.segment, id);
  const ExtentId staging_hole = unwritten ? find_staging_hole(locked, size) : ExtentId::kNone;
  if (unwritten && staging_hole == ExtentId::kNone) return false;
  withdraw(locked, id);
  if (is_pinned(locked.segment, id)) {
    readmit(locked, id);
    txn(locked).commit();
    return false;
  }
  const bool on_disk = traits(locked.entry(id).level).disk;
  txn(locked).add(locked.control.statistics.evictions, 1);
  if (unwritten) {
    move_to_staging(locked, id, staging_hole);
  } else if (on_disk) {
    advance_from(locked, id, kInMemoryAndOnDisk, Step::kLoseMemory);
    txn(locked).commit();
  } else {
    drop(locked, id);
  }
  // A free row keeps its name until it is taken again.
  record_event(locked, on_disk ? Event::kEvicted : Event::kDropped, id, size);
  if (locked.evictions != nullptr) report_eviction(locked, id, on_disk);
  return true;
}

// A group that fills its pool evicts what others have only just put, which no write-behind can
// foresee. Small victims then wait for their write in staging, where they share it.
bool can_be_staged(Locked& locked, const EvictionRequest& request, std::span<const Id> victims) {
  const Segment& segment = locked.segment;
  if (request.exempt_group == kNil ||
      segment.pool(request.pool).coldest_outside_group.exempt != request.exempt_group ||
      !can_stage_blocks(segment)) {
    return false;
  }
  std::uint64_t bytes = 0;
  for (const Id id : victims) {
    const Condition condition = locked.entry(id).condition;
    if (condition.moving() || (lacks_copy(segment, id) && condition != kInMemoryOnly)) return false;
    if (lacks_copy(segment, id)) bytes += segment.keys[id].extent.size();
  }
  return bytes <= kLargestCopyUnderLock && find_staging_hole(locked, bytes) != ExtentId::kNone;
}

EvictionOutcome request_missing_copies(Locked& locked, std::span<const Id> victims) {
  EvictionOutcome outcome{Outcome::kAwaitVictim};
  for (const Id id : victims) {
    const Condition condition = locked.entry(id).condition;
    if (lacks_copy(locked.segment, id)) {
      outcome = {Outcome::kAwaitVictim, id, condition.copy};
      request_copy(locked, id);
    } else if (condition.moving()) {
      outcome = {Outcome::kAwaitVictim, id};
    }
  }
  return outcome;
}

bool leaves_a_hole(const Locked& locked, const EvictionRequest& request, Id last_victim) {
  const Extents extents = locked.extents(request.pool);
  const alloc::Range freed = extents[last_victim].range();
  return (freed.fits(request.extent) &&
          !freed.overlaps(locked.segment.pool(request.pool).arena.reserved())) ||
         extents.find_hole(request.extent) != ExtentId::kNone;
}

}  // namespace

EvictionOutcome evict(Locked& locked, const EvictionRequest& request) {
  Choice choice(locked, request);
  if (choice.too_few()) return {Outcome::kTooFew};
  const Choice::End end = choose(locked, choice, request);
  const std::span<const Id> victims(choice.victims.data(), choice.victims.size());
  if (request.unless_taken != nullptr) prefetch_chain(locked.segment, *request.unless_taken);
  if (end == Choice::End::kTooFew) return {Outcome::kTooFew};
  if (end == Choice::End::kListSpent && choice.has_met_a_latch && request.counted &&
      victims.empty())
    return {Outcome::kCountPins};
  if (end == Choice::End::kListSpent && (victims.empty() || !request.counted))
    return {Outcome::kRebuild};
  if (victims.empty()) return {Outcome::kPause};
  if (end == Choice::End::kBatchFull && !request.counted) return {Outcome::kCountPins};
  if (request.extent != 0 && !leaves_a_hole(locked, request, victims.back()))
    return {Outcome::kFindRoom};

  const EvictionOutcome outcome = can_be_staged(locked, request, victims)
                                      ? EvictionOutcome()
                                      : request_missing_copies(locked, victims);
  if (outcome.victim != kNil) {
    // Write-behind has served another group, and so has passed this one's victims by.
    const segment::PoolControl& pool = locked.segment.pool(request.pool);
    const bool overlooked =
        outcome.found == Copy::kNone && pool.write_behind_spares != request.exempt_group;
    note_pressure(locked, request.pool, overlooked ? write_behind_bytes(pool) : request.need,
                  request.exempt_group);
    return outcome;
  }
  if (request.unless_taken != nullptr) {
    if (!try_latch(locked, request.unless_taken->hash)) return {Outcome::kTooFew};
    const NameSite site = locate(locked, *request.unless_taken);
    if ((site.sealed | site.draft) != kNil) return {Outcome::kTooFew};
  }
  for (const Id id : victims) {
    // If it was listed twice.
    const bool gone = (locked.segment.eviction_flags[id] & alloc::EvictionFlags::kCandidate) == 0;
    if (gone || !push_out(locked, id)) return {Outcome::kPause};
  }
  return {end == Choice::End::kEnough ? Outcome::kDone : Outcome::kPause};
}

Status rebuild_for(Lock& lock, const EvictionRequest& request, int rebuilds,
                   const segment::WaitLimit& wait_limit) {
  segment::PoolControl& pool = lock.segment.pool(request.pool);
  alloc::Filter filter = candidates_of(request.pool, request.exempt_group, request.kind);
  alloc::ColdList* list = request.kind != 0 ? &pool.coldest_of_a_kind : &pool.coldest_outside_group;
  // A group gets a list of its own once it has most of the pool's blocks, or the common list has
  // proved to be full of them.
  const auto& own = lock.segment.groups[request.exempt_group].cached;
  const bool has_most =
      own[static_cast<std::size_t>(request.pool)].blocks() > pool.cached.blocks() / 4 * 3;
  if (request.kind == 0 &&
      (request.exempt_group == kNil || (rebuilds == 0 && list->filter() != filter && !has_most))) {
    list = &pool.coldest;
    filter.exempt = kNil;
  }
  return rebuild(lock, request.pool, *list, filter, kColdBlocksInAHurry, wait_limit);
}

bool still_busy(const Segment& segment, Id victim) {
  const Condition condition = segment.entries[victim].condition;
  return is_being_written(condition) || condition.moving();
}

Ousting oust(Locked& locked, Id id) {
  const Condition condition = locked.entry(id).condition;
  if (!is_cached(condition) || condition.parked() || condition.copy == Copy::kFailed ||
      is_pinned(locked.segment, id)) {
    return Ousting::kImpossible;
  }
  if (!lacks_copy(locked.segment, id))
    return push_out(locked, id) ? Ousting::kDone : Ousting::kImpossible;
  request_copy(locked, id);
  return Ousting::kBeingWritten;
}

}  // namespace spillway::store
