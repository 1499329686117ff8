#include "shm/coordinator/sizing/pool_sizer.hpp"

#include "shm/coordinator/sizing/ceiling.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/sizing/pool_size.hpp"
#include "shm/store/stash/closing.hpp"

namespace spillway::coordinator {
namespace {

using segment::kHugePageSize;
using std::chrono::milliseconds;

// Memory that has lain idle for one whole such spell goes back.
constexpr std::chrono::seconds kIdleSpell{3};
// A shrink that views hold up for so long is not just meeting busy readers.
constexpr milliseconds kTimeoutWithPins{300};
constexpr milliseconds kSoon{10};
constexpr std::chrono::seconds kLater{1};
// A hole of this size has a whole huge page wherever it lies.
constexpr std::uint64_t kLeastUsefulHole = 2 * kHugePageSize;

// Backed beyond what is in use, so that writers do not wait for the kernel to clear pages.
std::uint64_t lead_for(std::uint64_t used) {
  return std::clamp(used / 8, kHugePageSize, 64 * kMiB);
}
std::uint64_t ample_for(std::uint64_t used) {
  return alloc::round_down(used + lead_for(used), kHugePageSize);
}

// A shrink gives back so much at a time, which bounds the count of balloons that it leaves.
std::uint64_t stride_for(std::uint64_t backed) { return std::max(backed / 128, 32 * kMiB); }

}  // namespace

std::uint64_t PoolSizer::backed() const { return store::backed_bytes(segment_, pool_); }
std::uint64_t PoolSizer::limit() const {
  return alloc::arena_for(segment_.pool(pool_).ledger.unified);
}

// The machine's figures waver, and each fall would evict.
void PoolSizer::follow_machine(std::int64_t spare) {
  const std::uint64_t now = ceiling_for(backed(), spare, segment_.shape.longest_arena);
  if (std::max(now, ceiling_) - std::min(now, ceiling_) > ceiling_ / 32) ceiling_ = now;
}

void PoolSizer::start_afresh() {
  held_up_since_.reset();
  next_eviction_ = {};
  is_steady_ = false;
  forget_surplus();
}

void PoolSizer::forget_surplus() {
  next_release_ = next_gathering_ = {};
  failed_gatherings_ = 0;
  surplus_.reset();
  compactor_.stop_gathering(pool_);
}

Result<bool> PoolSizer::run(store::Lock& lock, std::uint64_t promised,
                            const segment::WaitLimit& wait_limit) {
  due_.reset();
  const bool was_evicting = is_evicting_;
  Result<bool> shrinking = shrink(lock, wait_limit);
  if (!shrinking) return shrinking;
  if (was_evicting && !is_evicting_) forget_surplus();  // What was in its way may have gone.
  Result<bool> growing = store::is_self_sizing(segment_, pool_) ? back_ahead(lock, wait_limit)
                                                                : join_pieces(lock, wait_limit);
  if (!growing) return growing;
  look_for_surplus(promised);
  Result<bool> releasing = give_back(lock, wait_limit);
  if (!releasing) return releasing;
  is_steady_ = !is_evicting_ && !(surplus_ && surplus_->is_over_size);
  return *shrinking || *growing || *releasing;
}

Result<bool> PoolSizer::shrink(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  constexpr milliseconds kLongestRun{2};  // The disk needs tending too.
  const segment::PoolControl& pool = segment_.pool(pool_);
  const std::uint64_t size = store::is_self_sizing(segment_, pool_) ? ceiling_ : pool.given;
  const auto started = Clock::now();
  if (pool.ledger.unified > size && started < next_eviction_) {
    store::approach_size(lock, pool_, size);
    come_back_at(next_eviction_);
    return false;
  }
  Shrinker::State state = Shrinker::State::kGoing;
  for (;;) {
    const std::uint64_t before = pool.ledger.unified;
    const Result<Shrinker::State> step = shrinker_.step(lock, size, wait_limit);
    if (!step) return step.status();
    state = *step;
    if (pool.ledger.unified < before || state == Shrinker::State::kDone) held_up_since_.reset();
    if (state != Shrinker::State::kGoing) break;
    if (Clock::now() - started > kLongestRun) return is_evicting_ = true;
    if (Status paced = lock.let_others_in(wait_limit); !paced) return paced;
  }
  is_evicting_ = state != Shrinker::State::kDone;
  if (state == Shrinker::State::kAwaitsDisk) come_back_at(started + kSoon);
  if (state == Shrinker::State::kHeldUp) {
    if (!held_up_since_) held_up_since_ = started;
    is_evicting_ = started - *held_up_since_ < kTimeoutWithPins;
    come_back_at(next_eviction_ = started + (is_evicting_ ? 5 * kSoon : kLater));
  }
  return false;
}

Result<bool> PoolSizer::back_ahead(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  segment::PoolControl& pool = segment_.pool(pool_);
  const std::uint64_t used = store::bytes_in_use(pool);
  if (backed() >= limit()) {
    pool.grow_at = UINT64_MAX;
    return false;
  }
  pool.grow_at = std::max(used + lead_for(used) / 4, backed() - std::min(backed(), lead_for(used)));
  // Compaction grows the pool for those that wait, and knows where.
  if (!lock.control.placement_queue.empty() || Clock::now() < next_growth_) return false;
  Result<bool> grown =
      store::back_more(lock, {pool_, std::min(ample_for(used), limit())}, wait_limit);
  if (grown || !lock.held()) return grown;
  next_growth_ = Clock::now() + kLater;
  return false;
}

// A shrink past a view leaves balloons, which cut up the room for a large block. As the top comes
// free, a step of one is backed, and is then given back there as a surplus.
Result<bool> PoolSizer::join_pieces(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  segment::PoolControl& pool = segment_.pool(pool_);
  pool.grow_at = UINT64_MAX;
  if (pool.ballooned == 0) return false;
  const auto now = Clock::now();
  if (now < next_growth_ && pool.ballooned >= ballooned_) {
    come_back_at(next_growth_);
    return false;
  }
  const std::uint64_t free = store::free_at_the_top(lock, pool_);
  come_back_at(next_growth_ = now + kLater);
  ballooned_ = pool.ballooned;
  if (free == 0 || surplus_ || is_evicting_ || backed() > limit() + kHugePageSize ||
      compactor_.is_busy(lock))
    return false;
  Result<bool> grown = store::back_more(lock, {pool_, backed() + free}, wait_limit);
  next_release_ = {};
  return grown || !lock.held() ? grown : false;
}

void PoolSizer::look_for_surplus(std::uint64_t promised) {
  segment::PoolControl& pool = segment_.pool(pool_);
  const auto now = Clock::now();
  const std::uint64_t most = std::max(limit(), promised);
  const std::uint64_t needed =
      std::max(ample_for(std::max<std::uint64_t>(pool.peak, store::bytes_in_use(pool))), promised);
  const bool is_self_sizing = store::is_self_sizing(segment_, pool_);
  if (surplus_) {
    surplus_->keep = surplus_->is_over_size ? most : std::max(surplus_->keep, needed);
  } else if (backed() >= most + (is_evicting_ ? stride_for(backed()) : 1)) {
    if (now < next_release_) return come_back_at(next_release_);
    surplus_ = {most, true, stride_for(backed())};
  }
  if (!is_self_sizing || now < next_idle_check_) return;
  if (!surplus_ && backed() > needed + needed / 8) surplus_ = {needed, false, 0};
  pool.peak = store::bytes_in_use(pool);
  next_idle_check_ = now + kIdleSpell;
}

Result<bool> PoolSizer::give_back(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  const auto excess = [&] { return surplus_ ? backed() - std::min(backed(), surplus_->keep) : 0; };
  if (excess() < (is_evicting_ ? stride_for(backed()) : 1)) {
    surplus_.reset();
    compactor_.stop_gathering(pool_);
    return false;
  }
  if (compactor_.is_busy(lock)) return false;
  // Spares lie anywhere, and each would keep a page.
  if (!surplus_->is_over_size) {
    const std::uint64_t stashes = store::open_stashes_of(segment_, pool_);
    if (Status closed = store::close_stashes(lock, stashes, wait_limit); !closed) return closed;
    if (compactor_.is_busy(lock)) return false;
  }
  bool awaits_disk = false;
  const auto is_being_written = [&](alloc::Range range) {
    const bool is = disk_.is_writing_from({segment_.read_only(range.start), range.size()});
    awaits_disk = awaits_disk || is;
    return is;
  };
  const Result<std::uint64_t> released = store::release_memory(
      lock, {pool_, excess(), std::min(surplus_->least_hole, excess()), is_being_written},
      wait_limit);
  if (!released) return released.status();
  if (*released != 0) {
    surplus_->has_gathered = false;
    failed_gatherings_ = 0;
  } else if (awaits_disk) {
    come_back_at(Clock::now() + kSoon);
    return false;
  } else {
    gather_or_give_up(excess());
  }
  return true;
}

// The free memory is in pieces too small to give back.
void PoolSizer::gather_or_give_up(std::uint64_t excess) {
  const auto now = Clock::now();
  Surplus& surplus = *surplus_;
  const bool is_worth_it =
      now >= next_gathering_ && (surplus.is_over_size || excess > surplus.keep / 4 + kHugePageSize);
  const std::uint64_t last = std::min(surplus.least_hole, excess);
  if (is_worth_it && !surplus.has_gathered) {
    surplus.has_gathered = true;
    surplus.moved_before = segment_.control.statistics.compacted_bytes;
    if (surplus.least_hole == 0) surplus.least_hole = stride_for(backed());
  } else if (is_worth_it && last / 2 >= kLeastUsefulHole) {
    surplus.least_hole = last / 2;
  } else if (surplus.least_hole != 0) {
    surplus.least_hole = 0;  // One more look, for any whole page.
    // After a pass that has moved blocks in vain, each is later than the last.
    const std::uint64_t moved = segment_.control.statistics.compacted_bytes;
    if (!surplus.has_gathered) return;
    failed_gatherings_ = moved != surplus.moved_before ? std::min(failed_gatherings_ + 1, 5) : 0;
    next_gathering_ = now + kLater * (1 << failed_gatherings_);
    return;
  } else {
    come_back_at(next_release_ = now + kLater);
    return surplus_.reset();
  }
  compactor_.gather(pool_, alloc::round_up(std::min(surplus.least_hole, excess), alloc::kPageSize));
}

}  // namespace spillway::coordinator
