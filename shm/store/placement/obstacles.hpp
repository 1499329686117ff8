#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "alloc/clear_ranges.hpp"
#include "shm/store/transactions/lock.hpp"

// What stands in the way of a large extent: views, open writers and pages. None of this needs the
// lock, so it is advice, which each move checks again.
namespace spillway::store {

// How long views and open writers are waited for.
inline constexpr std::chrono::microseconds kObstacleTimeout(100'000);
inline constexpr std::chrono::microseconds kObstaclePoll(500);

// Looks for room between obstacles, again and again if it must. To tell those that last from those
// that come and go, it marks all as seen; a new view or draft is not marked.
class ObstacleWatch {
 public:
  // `own` is a growing draft, which does not stand in its own way.
  ObstacleWatch(const Segment& segment, Pool pool, std::uint64_t size, Id own, Id exempt_group)
      : segment_(segment), pool_(pool), size_(size), own_(own), exempt_group_(exempt_group) {}

  struct Room {
    std::vector<alloc::ClearRange> now;
    std::vector<alloc::ClearRange> soon;  // Once the obstacles that may not last are gone.
  };
  // Nothing while it is too early to say. No range `soon` means that waiting will not help.
  std::optional<Room> look();
  void mark_all_as_seen();

 private:
  std::vector<alloc::Obstacle> survey(bool mark) const;
  std::vector<alloc::Range> large_blocks_to_keep() const;
  std::vector<alloc::ClearRange> usable_ranges(std::span<const alloc::Obstacle> obstacles,
                                               alloc::Heed heed) const;

  const Segment& segment_;
  Pool pool_;
  std::uint64_t size_;
  Id own_;
  Id exempt_group_;
  std::optional<segment::Clock::time_point> marked_;
};

}  // namespace spillway::store
