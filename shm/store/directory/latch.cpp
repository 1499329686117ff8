#include "shm/store/directory/latch.hpp"

#include "shm/store/internal/transaction.hpp"
#include "shm/store/stash/closing.hpp"

namespace spillway::store {

// The version rises even if the latch seems to be ours: it may be that of a hold long ago, which a
// stash has already found to be over.
bool try_latch_among_stashes(Locked& locked, std::uint32_t hash) {
  auto& bucket = bucket_of(locked.segment, hash);
  const std::uint8_t own = locked.latch();
  return segment::spin_until([&] {
    std::uint64_t seen = bucket.load(std::memory_order_acquire);
    if (Bucket{seen}.stash()) return false;
    if (Bucket{seen}.latch() == own && txn(locked).pending(bucket) != seen) return true;
    return bucket.compare_exchange_weak(seen, Bucket{seen}.latched_by(own).word);
  });
}

bool try_latch_row(Locked& locked, Id id) {
  const Found found{id, state_of(locked.segment, id)};
  if (!found.state.has(BlockState::kVisible)) {
    const Phase phase = locked.entry(id).phase();
    return phase != Phase::kSpare && phase != Phase::kSealed;
  }
  return !found.state.has(BlockState::kPlain) ||
         (try_latch(locked, hash_of(locked.segment, id)) && unchanged(locked.segment, found));
}

Status await_latch(Lock& lock, std::uint32_t hash, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  const segment::Deadline deadline(wait_limit);
  const segment::Naps naps;
  do {
    auto& bucket = bucket_of(segment, hash);
    const auto latcher = [&] { return Bucket{bucket.load()}.stash(); };
    const std::optional<std::size_t> index = latcher();
    if (!index) continue;
    segment::Stash& stash = lock.control.stashes[*index];
    const auto owner = segment::Tenure::from_word(stash.owner);
    const bool is_alive = segment::is_alive(segment, owner);
    if (!is_alive) {
      close_deserted_stash(lock, *index);
      if (latcher() != index) continue;
    }
    lock.release();
    if (naps.first_is_over()) {
      if (Status waits = segment::may_wait_on(segment, deadline, owner, "a name's latch"); !waits)
        return waits;
    }
    stash.turn_ended.wait_until(segment::Clock::now() + naps.next(),
                                [&] { return latcher() != index; });
    if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  } while (!try_latch(lock, hash));
  return {};
}

Status latch_row(Lock& lock, Id id, const segment::WaitLimit& wait_limit) {
  // A block's condition changes before its state, and may be rolled back.
  const auto is_spare = [&] {
    return !state_of(lock.segment, id).has(BlockState::kVisible) &&
           lock.entry(id).phase() == Phase::kSpare;
  };
  while (!try_latch_row(lock, id) && !is_spare()) {
    if (Status latched = latch(lock, hash_of(lock.segment, id), wait_limit); !latched)
      return latched;
  }
  return {};
}

bool is_latched(const Locked& locked, std::uint32_t hash) {
  return Bucket{bucket_of(locked.segment, hash).load()}.latch() ==
         Bucket::latch_of_lock_hold(locked.control.latching_holds);
}

}  // namespace spillway::store
