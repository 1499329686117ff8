#pragma once

#include <cstdint>

#include "shm/store/transactions/lock.hpp"

// A pool's size in the metadata, and requests to change it. balloons.hpp has the memory behind it.
namespace spillway::store {

inline bool is_self_sizing(const Segment& segment, Pool pool) {
  return segment.pool(pool).given == alloc::kSelfSizing;
}

// What needs an address. A task's other reservations stand for memory of its worker's own.
inline std::uint64_t bytes_in_use(const segment::PoolControl& pool) {
  return pool.ledger.storage + pool.paged;
}
// After a charge, so that the coordinator backs memory ahead of need, and keeps what a burst needs.
inline void note_use(Locked& locked, segment::PoolControl& pool) {
  const std::uint64_t used = bytes_in_use(pool);
  if (used > pool.peak) pool.peak = used;
  if (used <= pool.grow_at) return;
  pool.grow_at = UINT64_MAX;
  locked.wake_coordinator();
}

// Adds to the open transaction. The ledger must have charged no more than that size.
void set_unified(Locked& locked, Pool pool, const alloc::PoolSize& size);
// Brings the ledger's size as close to `size` as its charges allow, and commits.
void approach_size(Locked& locked, Pool pool, std::uint64_t size);

// Each is Resizing::kUnchanged, or as the field of that name.
struct ResizeRequest {
  std::array<std::uint64_t, 2> pools;
  std::uint64_t spill_limit;
  std::uint64_t evict_when_full;
};
// Returns its number. It takes the place of one that has no answer yet.
std::uint64_t ask_to_resize(Locked& locked, const ResizeRequest& request);
std::optional<ResizeRequest> unanswered_request(const Locked& locked);
// On success each pool has the size that was asked for, or is to shrink to it. One that grows must
// have its memory already.
void answer_request(Locked& locked, const Status& outcome);

}  // namespace spillway::store
