#pragma once

#include <cstdint>

#include "shm/store/directory/directory.hpp"

// Stashes change blocks without the store's lock, under a latch on the name's bucket. So the lock's
// holder latches a bucket too, before it trusts a chain or changes a block that is at rest.
//
// Its latches last until it unlocks, and need no release: each names the hold that took it. A stash
// keeps off a bucket that has any row but plain blocks, so a latch on any other row never fails.
// It need look for those only where a hold has left its name.
namespace spillway::store {

// False if a stash has had the latch for longer than a spin.
[[gnu::noinline]] bool try_latch_among_stashes(Locked& locked, std::uint32_t hash);
inline bool try_latch(Locked& locked, std::uint32_t hash) {
  if (locked.control.open_stashes != 0) return try_latch_among_stashes(locked, hash);
  auto& bucket = bucket_of(locked.segment, hash);
  const Bucket seen{bucket.load(std::memory_order_relaxed)};
  if (const std::uint8_t own = locked.latch(); seen.latch() != own)
    bucket.store(seen.latched_by(own).word, std::memory_order_relaxed);
  return true;
}
// For a row that has a name and is not plain.
inline void latch_beside(Locked& locked, Id id) {
  if (!try_latch(locked, hash_of(locked.segment, id))) std::abort();
}
// After true, no stash changes that row while the lock is held. Look at it only then.
bool try_latch_row(Locked& locked, Id id);

// These unlock while they wait, and outlive a stash whose worker has died.
[[gnu::noinline]] Status await_latch(Lock& lock, std::uint32_t hash,
                                     const segment::WaitLimit& wait_limit);
inline Status latch(Lock& lock, std::uint32_t hash, const segment::WaitLimit& wait_limit) {
  return try_latch(lock, hash) ? Status() : await_latch(lock, hash, wait_limit);
}
// A spare is left as it is.
Status latch_row(Lock& lock, Id id, const segment::WaitLimit& wait_limit);

// For assertions.
bool is_latched(const Locked& locked, std::uint32_t hash);

}  // namespace spillway::store
