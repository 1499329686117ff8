#include "shm/coordinator/sizing/shrinker.hpp"

#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/sizing/pool_size.hpp"
#include "shm/store/stash/totals.hpp"

namespace spillway::coordinator {

Result<Shrinker::State> Shrinker::step(store::Lock& lock, std::uint64_t size,
                                       const segment::WaitLimit& wait_limit) {
  // Victims go together once all are written, so this is how much waits for the slowest.
  constexpr std::uint64_t kMostAtOnce = 16 * kMiB;
  const alloc::Ledger& ledger = lock.segment.pool(pool_).ledger;
  if (ledger.unified > size) store::reconcile_stashes(lock, pool_);
  store::approach_size(lock, pool_, size);
  const std::uint64_t before = ledger.unified;
  const std::uint64_t need = std::min(
      {before - size, store::evictable_bytes(lock.segment, pool_, store::kNil), kMostAtOnce});
  Result<State> state = before == size ? State::kDone : State::kHeldUp;
  if (need != 0) state = evict(lock, need, wait_limit);
  if (!state) return state;
  store::approach_size(lock, pool_, size);  // In the same hold, or a put would take the room.
  if (ledger.unified < before) rebuilds_ = 0;
  if (*state == State::kDone || *state == State::kHeldUp) *this = Shrinker(pool_);
  return state;
}

Result<Shrinker::State> Shrinker::evict(store::Lock& lock, std::uint64_t need,
                                        const segment::WaitLimit& wait_limit) {
  using Outcome = store::EvictionOutcome::Kind;
  if (kind_ == 0 && store::still_busy(lock.segment, awaited_)) return State::kAwaitsDisk;
  awaited_ = store::kNil;
  if (store::expiry_is_due(lock.segment)) {  // Those go first.
    const auto removed = store::remove_expired(lock, store::Lock::kWorkPerLockHold, wait_limit);
    if (!removed) return removed.status();
    if (*removed != 0) return State::kGoing;
  }
  const store::EvictionOutcome outcome = store::evict(
      lock,
      {.pool = pool_, .need = need, .kind = kind_, .counted = true, .in_a_storm = rebuilds_ > 1});
  if (outcome.kind == Outcome::kAwaitVictim) {
    // An older failure may be of a fault that has since been mended.
    const bool failed = outcome.found == store::Copy::kFailed;
    if (failed && outcome.victim == queued_) kind_ = alloc::EvictionFlags::kNeedsNoWrite;
    if (failed || outcome.found == store::Copy::kNone) queued_ = outcome.victim;
    awaited_ = outcome.victim;
    rebuilds_ = 0;
    return kind_ != 0 ? State::kGoing : State::kAwaitsDisk;
  }
  if (outcome.kind != Outcome::kRebuild && outcome.kind != Outcome::kCountPins)
    return State::kGoing;
  if (++rebuilds_ > 2) return State::kHeldUp;
  segment::PoolControl& pool = lock.segment.pool(pool_);
  const Status listed = store::rebuild(
      lock, pool_, kind_ != 0 ? pool.coldest_of_a_kind : pool.coldest,
      store::candidates_of(pool_, store::kNil, kind_), alloc::ColdList::kCapacity, wait_limit);
  return listed ? Result<State>(State::kGoing) : listed;
}

}  // namespace spillway::coordinator
