#include "shm/coordinator/placement/compactor.hpp"

#include <algorithm>
#include <ranges>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/placement/moves.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {
namespace {

constexpr auto kLongestRun = std::chrono::milliseconds(2);  // The disk needs tending too.
constexpr std::size_t kRangesTried = 8;

// New views of that block hold back, and those that waited for the last go on.
void drain(store::Locked& locked, store::Id id) {
  if (locked.control.draining == id) return;
  locked.control.draining = id;
  locked.wake_job_waiters();
}

// First the range in which a draft can grow where it is, or else the one with the largest hole.
void put_best_first(const store::Locked& locked, const Request& request,
                    std::vector<alloc::ClearRange>& ranges) {
  const store::Extents extents = locked.extents(request.pool);
  const auto prefer = [&](alloc::Range inside) {
    const auto best = std::ranges::find_if(
        ranges, [&](const alloc::ClearRange& clear) { return clear.range.overlaps(inside); });
    if (best != ranges.end()) std::rotate(ranges.begin(), best, best + 1);
    return best != ranges.end();
  };
  if (!request.growing || !prefer(extents[request.id].range())) {
    extents.visit_largest_holes(static_cast<int>(kRangesTried), [&](store::ExtentId upper) {
      return prefer(extents.hole_below(upper));
    });
  }
  ranges.resize(std::min(ranges.size(), kRangesTried));
}

std::deque<CompactionPass> plan_passes(const store::Locked& locked, const Request& request,
                                       store::ObstacleWatch::Room room) {
  std::deque<CompactionPass> plan;
  if (request.is_for_a_hole()) {
    std::ranges::sort(room.now, std::greater(),
                      [](const alloc::ClearRange& clear) { return clear.range.end; });
    for (const alloc::ClearRange& clear : room.now | std::views::take(kRangesTried))
      plan.emplace_back(request, clear, Effort::kThorough);
    return plan;
  }
  put_best_first(locked, request, room.now);
  put_best_first(locked, request, room.soon);
  if (!request.growing && !room.soon.empty())
    plan.emplace_back(request, (room.now.empty() ? room.soon : room.now).front(), Effort::kCheap);
  for (const alloc::ClearRange& clear : room.now)
    plan.emplace_back(request, clear, Effort::kThorough);
  for (const alloc::ClearRange& clear : room.soon) {
    if (std::ranges::count(room.now, clear.range, &alloc::ClearRange::range) == 0)
      plan.emplace_back(request, clear, Effort::kThorough);
  }
  // A large draft that moved would need its room twice over, which the ledger has not granted.
  const bool large_draft =
      request.growing && locked.extents(request.pool)[request.id].size() >= alloc::kLargeBlock;
  for (const alloc::ClearRange& clear : room.soon) {
    if (!large_draft || can_grow_within(locked.segment, request, clear.range))
      plan.emplace_back(request, clear, Effort::kEvicting);
  }
  return plan;
}

}  // namespace

Request Compactor::first_request(const store::Locked& locked) const {
  const store::Id id = locked.control.placement_queue.first;
  if (id == store::kNil) return hole_;
  return {id, locked.entry(id).pool, store::wanted_size(locked.segment, id),
          locked.entry(id).place() == store::Place::kGrowing};
}

Result<bool> Compactor::run(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  const auto started = segment::Clock::now();
  take_up(lock);
  if (current_) current_->has_closed_stashes = false;
  if (current_ && current_->request.is_for_a_hole()) store::bar_stashes(segment_);
  if (due_ && started < *due_) return false;
  due_.reset();
  for (int steps = 1; current_ && !due_; ++steps) {
    Status status;
    if (!try_place(lock)) {
      Result<bool> grown = try_to_grow(lock, wait_limit);
      if (!grown || *grown) return grown;
      if (first_request(lock) != current_->request) return true;
      // Spares lie anywhere. No stash opens while a request waits.
      const std::uint64_t stashes =
          std::exchange(current_->has_closed_stashes, true) ? 0 : lock.control.open_stashes.get();
      if (stashes != 0) {
        status = store::close_stashes(lock, stashes, wait_limit);
      } else if (current_->planned) {
        follow_plan(lock);
      } else {
        status = make_plan(lock, wait_limit);
      }
    }
    if (status) status = store::complete_move(lock, wait_limit);
    if (status) status = lock.pace(wait_limit, 2);
    if (!status) return status;
    take_up(lock);
    if (steps % 16 == 0 && segment::Clock::now() - started > kLongestRun) return true;
  }
  return false;
}

// Whenever we have unlocked, the request's worker may have given up.
void Compactor::take_up(store::Locked& locked) {
  const Request request = first_request(locked);
  if (current_ && current_->request == request) return;
  if (current_ && current_->request.is_for_a_hole()) store::unbar_stashes(segment_);
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap})
    store::set_reserved_range(locked, pool, store::ExtentId::kNone, {});
  drain(locked, store::kNil);
  due_.reset();
  current_.reset();
  if (request.id == store::kNil) return;
  current_.emplace(
      Placement{request,
                {segment_, request.pool, request.size, request.growing ? request.id : store::kNil,
                 store::exempted_by(store::group_of(segment_, request.id))}});
}

// Copying a draft to a hole that fits costs no more than the writes that filled it.
bool Compactor::try_place(store::Locked& locked) {
  const Request& request = current_->request;
  if (request.is_for_a_hole()) {
    if (store::find_hole_or_reserved(locked, request.pool, request.size) != store::ExtentId::kNone)
      hole_ = {};
    return hole_.id == store::kNil;
  }
  if (store::retry_placement(locked, request.id)) return true;
  const store::ExtentId upper =
      request.growing ? store::find_hole_for(locked, request.id) : store::ExtentId::kNone;
  return upper != store::ExtentId::kNone &&
         store::begin_move(locked, request.id, upper, request.size);
}

// Within the pool's size it is the first resort. Beyond, it comes before evicting what is in the
// way.
Result<bool> Compactor::try_to_grow(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  Placement& placement = *current_;
  const Request& request = placement.request;
  if (request.is_for_a_hole()) return false;
  const bool overreaches =
      placement.planned && store::can_overreach(segment_, request.pool) &&
      (placement.plan.empty() || placement.plan.front().effort() == Effort::kEvicting);
  bool& may = overreaches ? placement.may_overreach : placement.may_grow;
  if (!may) return false;
  const std::uint64_t limit = alloc::arena_for(segment_.pool(request.pool).ledger.unified);
  if (overreaches && placement.overreach_to == 0)
    placement.overreach_to = std::max(limit, store::backed_bytes(segment_, request.pool)) +
                             alloc::arena_for(request.size);
  Result<bool> grown = store::back_more(
      lock, {request.pool, overreaches ? placement.overreach_to : limit, request.size}, wait_limit);
  if (!lock.held()) return grown;
  return may = grown && *grown;
}

Status Compactor::make_plan(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  lock.release();
  // Where one has lasted there may be more. The pause lets those that do not last go.
  const bool marking = std::exchange(current_->lasting_met, false);
  if (marking) current_->watch.mark_all_as_seen();
  auto room = marking ? std::nullopt : current_->watch.look();
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  if (!room) {
    pause(marking ? store::kObstacleTimeout / 10 : store::kObstaclePoll);
  } else if (first_request(lock) == current_->request) {
    if (current_->plans_left-- > 0)
      current_->plan = plan_passes(lock, current_->request, std::move(*room));
    current_->planned = true;
    if (!current_->plan.empty()) lock.control.statistics.compactions.add();
  }
  return {};
}

void Compactor::follow_plan(store::Locked& locked) {
  if (current_->plan.empty() && current_->request.is_for_a_hole())
    return stop_gathering(hole_.pool);
  if (current_->plan.empty()) return store::refuse_placement(locked, current_->request.id);
  CompactionPass& pass = current_->plan.front();
  const CompactionPass::State state = pass.step(locked);
  if (state == CompactionPass::State::kObstructed) return await_obstacle(locked, pass.obstacle());
  drain(locked, current_->obstacle = store::kNil);
  if (state == CompactionPass::State::kAwaitsDisk) return pause(store::kObstaclePoll);
  locked.control.progress.compaction.add();
  if (state == CompactionPass::State::kExhausted) current_->plan.pop_front();
  if (state == CompactionPass::State::kOutdated) drop_plan();
}

void Compactor::await_obstacle(store::Locked& locked, store::Id id) {
  const auto now = segment::Clock::now();
  if (std::exchange(current_->obstacle, id) != id) {
    current_->obstructed_since = now;
    drain(locked, id);
  }
  pause(store::kObstaclePoll);
  if (now - current_->obstructed_since < store::kObstacleTimeout) return;
  drain(locked, current_->obstacle = store::kNil);
  current_->lasting_met = true;
  drop_plan();
}

void Compactor::drop_plan() {
  current_->plan.clear();
  current_->planned = false;
}

}  // namespace spillway::coordinator
