#include "shm/client/session/explanations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/statistics/holders.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway::detail {
namespace {

// Figures read without the lock may be a transaction apart.
std::uint64_t less_or_zero(std::uint64_t from, std::uint64_t amount) {
  return from - std::min(from, amount);
}

}  // namespace

std::string explain_full_pool(SessionLock& locked, Pool pool, Id group, std::uint64_t wanted) {
  const segment::PoolControl& metadata = locked.segment.pool(pool);
  const std::uint64_t free = metadata.ledger.free();
  const std::uint64_t storage = metadata.ledger.storage;
  const std::uint64_t execution = metadata.ledger.execution;
  std::uint64_t evictable = store::evictable_bytes(locked.segment, pool, group);
  std::uint64_t own_group = metadata.cached.evictable_bytes() - evictable;
  locked.release();

  // A group that has filled the pool is refused put after put, and no worker is to blame.
  const store::Holders holders = wanted + own_group <= metadata.ledger.unified
                                     ? store::survey_holders(locked.segment, {pool, group})
                                     : store::Holders();
  evictable = less_or_zero(evictable, holders.unparked_outside_group);
  own_group = less_or_zero(own_group, holders.unparked_in_group);
  return fmt::format(
      "the {} pool of {} has {} free and {} evictable; tasks hold {}, the block's own group {}, "
      "and {} is pinned or being written{}; use a level with disk, free some of that, or raise {}",
      pool_name(pool), format_size(metadata.ledger.unified), format_size(free),
      format_size(evictable), format_size(execution), format_size(own_group),
      format_size(storage - evictable - own_group), holders.largest,
      pool == Pool::kOnHeap ? "--memory or --on-heap" : "--off-heap");
}

std::string explain_fragmentation(SessionLock& locked, Pool pool, std::uint64_t reserved) {
  const segment::PoolControl& metadata = locked.segment.pool(pool);
  const store::Extents extents = locked.extents(pool);
  std::uint64_t largest_hole = 0;
  extents.visit_largest_holes(64, [&](store::ExtentId upper) {
    largest_hole = std::max(largest_hole, extents.hole_below(upper).size());
    return false;
  });
  const std::uint64_t free = metadata.ledger.free() + reserved;
  locked.release();
  return fmt::format(
      "the {} pool has {} free, but the largest free range is {}, and {} is immovable "
      "under views, open writers and pages{}; release some of those",
      pool_name(pool), format_size(free), format_size(largest_hole),
      format_size(metadata.immovable_bytes),
      store::survey_holders(locked.segment, {.pool = pool, .immovable = true}).largest);
}

std::string explain_to_task(const segment::Segment& segment, Id task, Pool pool) {
  const segment::PoolControl& metadata = segment.pool(pool);
  const store::Holders holders =
      store::survey_holders(segment, {.pool = pool, .except_task = task});
  const std::uint64_t storage = metadata.ledger.storage;
  const std::uint64_t execution = metadata.ledger.execution;
  const std::uint64_t unpinned = less_or_zero(
      metadata.cached.bytes, metadata.cached.parked_bytes + holders.unparked_outside_group);
  const std::uint64_t pinned = less_or_zero(storage, unpinned);
  return fmt::format(
      "other tasks hold {} of {}, {} is pinned or being written, {} is in other blocks, and {} is "
      "free{}",
      format_size(less_or_zero(execution, store::share_of(segment, task, pool).charged())),
      format_size(metadata.ledger.unified), format_size(pinned), format_size(storage - pinned),
      format_size(less_or_zero(metadata.ledger.unified, storage + execution)), holders.largest);
}

}  // namespace spillway::detail
