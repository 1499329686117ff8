#include "shm/coordinator/sizing/sizer.hpp"

#include <fmt/format.h>

#include "shm/segment/memory/backing.hpp"
#include "shm/store/sizing/balloons.hpp"

namespace spillway::coordinator {
namespace {

constexpr std::array kPools{Pool::kOnHeap, Pool::kOffHeap};
constexpr std::uint64_t kUnchanged = segment::Resizing::kUnchanged;

// What a pool must have backed before it can have the size that is asked for.
std::uint64_t arena_asked(const store::ResizeRequest& request, Pool pool) {
  const std::uint64_t size = request.pools[static_cast<std::size_t>(pool)];
  return size > alloc::kMaxSize ? 0 : alloc::arena_for(size);
}

}  // namespace

Sizer::Sizer(const segment::Segment& segment, Compactor& compactor, DiskService& disk,
             std::function<std::int64_t()> spare_memory)
    : segment_(segment),
      disk_(disk),
      spare_memory_(spare_memory ? std::move(spare_memory) : segment::spare_memory),
      pools_{PoolSizer(segment, Pool::kOnHeap, compactor, disk),
             PoolSizer(segment, Pool::kOffHeap, compactor, disk)} {}

Status Sizer::start(store::Lock& lock) {
  if (Status released = store::release_strays(lock, {}); !released) return released;
  return run(lock, {}).status();
}

bool Sizer::has_self_sizing_pool() const {
  return std::ranges::any_of(kPools,
                             [&](Pool pool) { return store::is_self_sizing(segment_, pool); });
}

std::optional<segment::Clock::time_point> Sizer::due() const {
  std::optional<segment::Clock::time_point> due;
  if (has_self_sizing_pool()) due = next_look_;
  for (const PoolSizer& pool : pools_) {
    if (const auto own = pool.due()) due = std::min(due.value_or(*own), *own);
  }
  return due;
}

// The kernel tells of no shortage before it hurts. In a tenth of a second another process can take
// about a GiB, and a store that has next to nothing to give need hardly look.
Status Sizer::watch_machine(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  constexpr std::uint64_t kWorthGiving = 16 * kMiB;
  const auto now = segment::Clock::now();
  const bool has_much =
      store::backed_bytes(segment_, Pool::kOnHeap) + store::backed_bytes(segment_, Pool::kOffHeap) >
      kWorthGiving;
  const auto next = now + std::chrono::milliseconds(has_much ? 100 : 1000);
  next_look_ = std::min(next_look_, next);
  if (!has_self_sizing_pool() || now < next_look_) return {};
  next_look_ = next;
  lock.release();
  const std::int64_t spare = spare_memory_();
  for (PoolSizer& pool : pools_) pool.follow_machine(spare);
  return lock.acquire(wait_limit);
}

Result<bool> Sizer::run(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  if (std::exchange(may_have_strays_, false)) {
    if (Status released = store::release_strays(lock, wait_limit); !released) return released;
  }
  Result<bool> serving = serve_request(lock, wait_limit);
  if (!serving) return serving;
  if (Status watched = watch_machine(lock, wait_limit); !watched) return watched;
  bool has_more = *serving;
  for (std::size_t pool = 0; pool < pools_.size(); ++pool) {
    const Result<bool> more = pools_[pool].run(lock, promised_[pool], wait_limit);
    if (!more) return more;
    has_more = has_more || *more;
  }
  segment::Resizing& resizing = lock.control.resizing;
  if (resizing.finished != resizing.answered &&
      std::ranges::all_of(pools_, &PoolSizer::is_steady)) {
    resizing.finished = resizing.answered.get();
    lock.wake_job_waiters();
  }
  return has_more;
}

// All memory is backed before anything changes in the metadata, so a failure changes nothing.
Result<bool> Sizer::serve_request(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  const std::optional<store::ResizeRequest> request = store::unanswered_request(lock);
  promised_ = {};
  if (!request) return false;
  const std::uint64_t number = lock.control.resizing.asked;
  Status outcome;
  if (checked_request_ != number) {
    lock.release();
    outcome = require_fit(*request);
    if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
    if (outcome) checked_request_ = number;
  }
  for (const Pool pool : kPools)
    promised_[static_cast<std::size_t>(pool)] = arena_asked(*request, pool);
  for (const Pool pool : kPools) {
    Result<bool> grown =
        outcome ? store::back_more(lock, {pool, arena_asked(*request, pool)}, wait_limit) : false;
    if (!lock.held() || (grown && *grown)) return grown;
    if (!grown) outcome = grown.status();
  }
  if (lock.control.resizing.asked == number) answer(lock, *request, outcome);
  return true;
}

Status Sizer::require_fit(const store::ResizeRequest& request) const {
  std::uint64_t growth = 0;
  for (const Pool pool : kPools) {
    const std::uint64_t arena = arena_asked(request, pool);
    growth += arena - std::min(arena, store::backed_bytes(segment_, pool));
  }
  if (Status room = growth == 0 ? Status() : segment::require_room_to_grow("the store", growth);
      !room)
    return room;
  for (const Pool pool : kPools) {
    if (arena_asked(request, pool) <= segment_.shape.longest_arena) continue;
    return {Code::kNoSpace,
            fmt::format("a pool can grow to {}, by the memory and the `ulimit -v` that the store "
                        "was started with",
                        format_size(alloc::unified_within(segment_.shape.longest_arena)))};
  }
  const bool evicts = request.evict_when_full == kUnchanged
                          ? segment_.control.statistics.disk.evict_when_full != 0
                          : request.evict_when_full != 0;
  const std::uint64_t used = disk_.stats().used_bytes;
  if (evicts || request.spill_limit == 0 || request.spill_limit >= used) return {};
  return {Code::kNoSpace,
          fmt::format("a --spill-limit of {} is below the {} that is on disk; remove blocks first, "
                      "or add --when-full evict, which drops the coldest",
                      format_size(request.spill_limit), format_size(used))};
}

// After a kill in here, the successor finds no answer and does it again.
void Sizer::answer(store::Locked& locked, const store::ResizeRequest& request,
                   const Status& outcome) {
  segment::DiskStatistics& disk = locked.control.statistics.disk;
  if (outcome && request.spill_limit != kUnchanged) {
    disk.given_limit.set(request.spill_limit);
    disk_.spill_store().set_limit(request.spill_limit);
  }
  if (outcome && request.evict_when_full != kUnchanged)
    disk.evict_when_full.set(request.evict_when_full);
  alloc::crash_point();
  store::answer_request(locked, outcome);
  promised_ = {};
  next_look_ = {};
  for (PoolSizer& pool : pools_) pool.start_afresh();
}

}  // namespace spillway::coordinator
