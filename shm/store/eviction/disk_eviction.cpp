#include "shm/store/eviction/disk_eviction.hpp"

#include <algorithm>

#include "shm/store/directory/latch.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/internal/ending.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/group_history.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

constexpr alloc::Filter kEvictableFromDisk{alloc::EvictionFlags::kUnownedOnDisk};

}  // namespace

Result<ColdOnDisk> list_cold_on_disk(Lock& lock, std::size_t wanted,
                                     const segment::WaitLimit& wait_limit) {
  const std::uint64_t now = next_stamp(lock.segment);
  const Id rows = lock.control.blocks.high_water + 1;
  lock.release();
  alloc::ColdBlocks cold =
      alloc::select_coldest(use_columns(lock.segment), rows, kEvictableFromDisk, wanted);
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  return ColdOnDisk{.ids = std::move(cold.ids),
                    .horizon = std::min(cold.horizon, now),
                    .complete = cold.horizon == alloc::ColdBlocks::kAll};
}

bool can_evict_from_disk(const Locked& locked, const ColdOnDisk& list, Id id) {
  const Segment& segment = locked.segment;
  const Condition condition = locked.entry(id).condition;
  return use_columns(segment).stamp(id) <= list.horizon &&
         kEvictableFromDisk.admits(segment.eviction_flags[id]) && !condition.moving() &&
         (condition.place == Place::kNone || condition.place == Place::kResident) &&
         !is_pinned(segment, id);
}

bool evict_from_disk(Locked& locked, Id id) {
  // A block with a copy stays that block, whatever a stash does to it.
  if (!try_latch_row(locked, id)) return false;
  withdraw(locked, id);
  if (is_pinned(locked.segment, id)) {
    readmit(locked, id);
    txn(locked).commit();
    return false;
  }
  leave_ghost(locked.segment, id);
  note_loss(locked, id);
  end_unpinned(locked, id);
  locked.control.statistics.last_disk_eviction_at.set(unix_milliseconds());
  locked.control.statistics.disk_evictions.add();
  return true;
}

Result<bool> evict_rows_from_disk(Lock& lock, const segment::WaitLimit& wait_limit) {
  // Enough to be worth the look at every block.
  const std::size_t wanted = (lock.control.blocks.used - (segment::kFirstBlockRow - 1)) / 256 + 1;
  for (std::size_t listed = 2 * wanted;; listed *= 4) {
    const Result<ColdOnDisk> cold = list_cold_on_disk(lock, listed, wait_limit);
    if (!cold) return cold.status();
    std::size_t evicted = 0;
    for (auto id = cold->ids.begin(); id != cold->ids.end() && evicted < wanted; ++id) {
      if (can_evict_from_disk(lock, *cold, *id) && evict_from_disk(lock, *id)) ++evicted;
      if (Status paced = lock.pace(wait_limit); !paced) return paced;
    }
    if (evicted != 0 || cold->complete) return evicted != 0;
  }
}

}  // namespace spillway::store
