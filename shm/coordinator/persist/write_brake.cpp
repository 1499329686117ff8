#include "shm/coordinator/persist/write_brake.hpp"

#include <algorithm>

namespace spillway::coordinator {
namespace {

// The writes that are under way and the catalog take the rest of twice the live bytes.
constexpr double kMostUsedPerLiveByte = 1.4;
constexpr std::uint64_t kWasteBelowNotice = 4 * kMiB;
constexpr std::uint64_t kUsualRecordHeader = 64;
// So that a trickle of removals, or a frozen volume, cannot keep writes waiting for good.
constexpr std::chrono::seconds kLongestBrake{2};

}  // namespace

void WriteBrake::count_live_bytes() {
  const alloc::Id end = std::min<alloc::Id>(segment_.control.groups.high_water + 1,
                                            segment_.mapped_rows(segment::Table::kGroups));
  live_bytes_ = 0;
  for (alloc::Id id = segment::kUngrouped; id < end; ++id) {
    const segment::Group& group = segment_.groups[id];
    live_bytes_ += group.disk_bytes + kUsualRecordHeader * group.sealed_blocks;
  }
}

bool WriteBrake::update(std::uint64_t retired_bytes, bool space_is_returning) {
  const auto now = segment::Clock::now();
  if (now >= next_count_) {
    count_live_bytes();
    next_count_ = now + std::chrono::milliseconds(5);
  }
  // An old copy stands in for a block that is so far only in memory.
  const std::uint64_t cached =
      segment_.pool(Pool::kOnHeap).cached.bytes + segment_.pool(Pool::kOffHeap).cached.bytes;
  const auto live = static_cast<double>(live_bytes_ + std::min(retired_bytes, cached));
  wasteful_ = segment_.control.statistics.disk.used_bytes >
              static_cast<std::uint64_t>(kMostUsedPerLiveByte * live) + kWasteBelowNotice;
  if (!wasteful_ || !space_is_returning || (held_until_ && now >= *held_until_)) {
    held_until_.reset();
  } else if (!held_until_) {
    held_until_ = now + kLongestBrake;
  }
  return held_until_.has_value();
}

}  // namespace spillway::coordinator
