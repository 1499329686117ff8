#pragma once

#include <optional>

#include "shm/coordinator/disk/disk_service.hpp"
#include "shm/store/eviction/disk_evictor.hpp"

namespace spillway::coordinator {

// For a write that lacks room on disk.
enum class SpaceOutlook : std::uint8_t {
  kNoneComing,
  kComing,      // Copies that were given up are yet to be released, which will bring another pass.
  kUnfreeable,  // Not even dropping a block would free any.
};

// Removes expired blocks and lapsed groups, and decides what becomes of a write that lacks room on
// disk: it waits for space that is on its way, older blocks are evicted for it, or it is refused.
class Cleaner {
 public:
  explicit Cleaner(const segment::Segment& segment) : segment_(segment), evictor_(segment) {}

  // After DiskService::drive(), and unlocked, as it ends. Says whether there is more to do at once.
  Result<bool> run(store::Lock& lock, DiskService& disk, SpaceOutlook outlook,
                   const segment::WaitLimit& wait_limit);
  // When the next block expires or lease ends. A sooner one rings the doorbell.
  std::optional<segment::Clock::time_point> due() const;

 private:
  Result<bool> remove_expired(store::Lock& lock, bool urgently,
                              const segment::WaitLimit& wait_limit);
  Status remove_lapsed_groups(store::Lock& lock, const segment::WaitLimit& wait_limit) const;
  Result<DiskEvictor::Outcome> tend_disk(store::Lock& lock, std::uint64_t shortfall,
                                         std::uint64_t dead_bytes, SpaceOutlook outlook,
                                         const segment::WaitLimit& wait_limit);

  const segment::Segment& segment_;
  DiskEvictor evictor_;
  segment::Clock::time_point next_sweep_;
};

}  // namespace spillway::coordinator
