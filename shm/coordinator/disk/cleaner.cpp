#include "shm/coordinator/disk/cleaner.hpp"

#include <algorithm>

#include "shm/store/expiry/expiry.hpp"
#include "shm/store/expiry/leases.hpp"

namespace spillway::coordinator {

Result<bool> Cleaner::run(store::Lock& lock, DiskService& disk, SpaceOutlook outlook,
                          const segment::WaitLimit& wait_limit) {
  const std::uint64_t shortfall = disk.shortfall();
  Result<bool> sweeping = remove_expired(lock, shortfall != 0, wait_limit);
  if (!sweeping) return sweeping;
  if (Status removed = remove_lapsed_groups(lock, wait_limit); !removed) return removed;
  const auto outcome = tend_disk(lock, shortfall, disk.stats().dead_bytes, outlook, wait_limit);
  if (lock.held()) lock.release();
  if (!outcome) return outcome.status();
  if (*outcome == DiskEvictor::Outcome::kRefuse)
    disk.refuse_for_lack_of_room(outlook == SpaceOutlook::kNoneComing);
  return *sweeping || *outcome != DiskEvictor::Outcome::kIdle;
}

// Says whether it stopped before the last.
Result<bool> Cleaner::remove_expired(store::Lock& lock, bool urgently,
                                     const segment::WaitLimit& wait_limit) {
  constexpr std::size_t kMostPerPass = 4096;
  constexpr std::chrono::milliseconds kShortestRest(20);
  constexpr std::chrono::milliseconds kLongestRest(500);
  if (!store::expiry_is_due(segment_)) return false;
  const auto started = segment::Clock::now();
  if (!urgently && started < next_sweep_) return false;
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  const Result<std::size_t> removed = store::remove_expired(lock, kMostPerPass, wait_limit);
  if (!removed) return removed.status();
  if (*removed == kMostPerPass) return true;
  // Blocks that expire one after another are gathered, so that sweeps take little of our time.
  const auto ended = segment::Clock::now();
  next_sweep_ = ended + std::clamp<segment::Clock::duration>(32 * (ended - started), kShortestRest,
                                                             kLongestRest);
  return false;
}

Status Cleaner::remove_lapsed_groups(store::Lock& lock,
                                     const segment::WaitLimit& wait_limit) const {
  const auto soonest = store::soonest_lease_end(segment_);
  if (!soonest || segment::Clock::now() < *soonest) return {};
  if (!lock.held()) {
    if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  }
  return store::remove_lapsed_groups(lock, wait_limit);
}

Result<DiskEvictor::Outcome> Cleaner::tend_disk(store::Lock& lock, std::uint64_t shortfall,
                                                std::uint64_t dead_bytes, SpaceOutlook outlook,
                                                const segment::WaitLimit& wait_limit) {
  using Outcome = DiskEvictor::Outcome;
  const bool evicts = store::evicts_when_full(segment_);
  if (shortfall == 0) return evicts ? evictor_.keep_ahead(lock, wait_limit) : Outcome::kIdle;
  if (!segment_.control.discard_queue.empty()) return Outcome::kRunAgain;
  if (outlook == SpaceOutlook::kComing) return Outcome::kIdle;
  if (outlook == SpaceOutlook::kUnfreeable) return Outcome::kRefuse;
  return evicts ? evictor_.make_room(lock, shortfall, dead_bytes, wait_limit) : Outcome::kRefuse;
}

std::optional<segment::Clock::time_point> Cleaner::due() const {
  // A sleep does not follow a wall clock that is set forward, or count a suspension.
  constexpr std::uint64_t kLongestSleep = Timeout(std::chrono::minutes(10)).count();
  const std::uint64_t soonest = segment_.control.expiry.soonest;
  const auto lease = store::soonest_lease_end(segment_);
  if (soonest == 0) return lease;
  const std::uint64_t left = soonest - std::min(soonest, store::unix_milliseconds());
  const auto sweep =
      std::max(next_sweep_, segment::Clock::now() + Timeout(std::min(left, kLongestSleep)));
  return std::min(sweep, lease.value_or(sweep));
}

}  // namespace spillway::coordinator
