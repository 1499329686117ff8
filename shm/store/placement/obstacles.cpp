#include "shm/store/placement/obstacles.hpp"

#include <algorithm>

#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/internal/unlocked_lists.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/stash/closing.hpp"

namespace spillway::store {

std::vector<alloc::Obstacle> ObstacleWatch::survey(bool mark) const {
  std::vector<alloc::Obstacle> obstacles;
  const auto add = [&](Id id, bool lasting) {
    const BlockEntry& entry = segment_.entries[id];
    if (id != own_ && entry.pool == pool_ && has_extent(segment_, id, entry.condition))
      obstacles.push_back({segment_.keys[id].extent.range(), id, lasting});
  };
  (void)segment_.catch_up();
  for (Id slot = segment::kFirstWorkerSlot; slot < segment_.mapped_slots(); ++slot) {
    std::atomic<std::uint8_t>* row = segment_.pin_row(slot);
    for_each_pin(segment_, slot, PinKind::kView, [&](Id id) {
      if (mark && segment_.entries[id].pool == pool_) row[id] |= kViewSeen;
      add(id, (row[id] & kViewSeen) != 0);
    });
  }
  for_each_draft_and_page(segment_, [&](Id id, Condition condition) {
    BlockEntry& entry = segment_.entries[id];
    if (mark && entry.pool == pool_) entry.notes |= BlockEntry::kSeen;
    add(id, condition.phase == Phase::kPage || (entry.notes & BlockEntry::kSeen) != 0);
  });
  for_each_row_in_hand(segment_, [&](segment::Stash& stash, Id id) {
    if (mark) stash.seen = true;
    add(id, stash.seen);
  });
  for (const Gap& balloon : balloons_of(segment_, pool_))
    obstacles.push_back({balloon.range, balloon.row, true});
  std::ranges::sort(obstacles, {}, [](const auto& obstacle) { return obstacle.range.start; });
  return obstacles;
}

// Held, or of the request's own group. A group of very many blocks is not searched to its end.
std::vector<alloc::Range> ObstacleWatch::large_blocks_to_keep() const {
  std::vector<alloc::Range> kept;
  const auto add = [&](Id id) {
    const alloc::Range range = segment_.keys[id].extent.range();
    if (range.size() >= alloc::kLargeBlock && is_cached(segment_.entries[id].condition))
      kept.push_back(range);
  };
  for (Id slot = segment::kFirstWorkerSlot; slot < segment_.mapped_slots(); ++slot)
    for_each_pin(segment_, slot, PinKind::kHold, add);
  MemberSearch search(segment_, exempt_group_);
  for (int left = 4096; exempt_group_ != kNil && left > 0 && !search.is_over(); --left) {
    if (const Id id = search.step(); id != kNil) add(id);
  }
  std::ranges::sort(kept, {}, &alloc::Range::start);
  kept.erase(std::ranges::unique(kept).begin(), kept.end());
  return kept;
}

// A block that may not be evicted, and that no other range could take, keeps its room in its own.
std::vector<alloc::ClearRange> ObstacleWatch::usable_ranges(
    std::span<const alloc::Obstacle> obstacles, alloc::Heed heed) const {
  const alloc::ClearRange whole{{segment_.mapped_arena(pool_).offset, top_of(segment_, pool_)},
                                segment::top_row(pool_)};
  std::vector<alloc::ClearRange> ranges = alloc::clear_ranges(whole, obstacles, heed, size_);
  // A block from any shorter range fits in the longest.
  if (ranges.empty() || ranges.front().range == whole.range) return ranges;
  const auto all = alloc::clear_ranges(whole, obstacles, heed, alloc::kSmallAlignment);
  const std::uint64_t next_longest = all.size() > 1 ? all[1].range.size() : 0;
  const alloc::Range longest = ranges.front().range;
  std::uint64_t needed = size_;
  for (const alloc::Range& kept : large_blocks_to_keep())
    needed += kept.overlaps(longest) && kept.size() > next_longest ? kept.size() : 0;
  if (needed > longest.size()) ranges.erase(ranges.begin());
  return ranges;
}

void ObstacleWatch::mark_all_as_seen() {
  marked_ = segment::Clock::now();
  segment_.pool(pool_).obstacles_seen_ns = monotonic_ns(*marked_);
  survey(true);
}

std::optional<ObstacleWatch::Room> ObstacleWatch::look() {
  std::vector<alloc::Obstacle> obstacles = survey(false);
  Room room{usable_ranges(obstacles, alloc::Heed::kAll), {}};
  const bool all_last = std::ranges::all_of(obstacles, &alloc::Obstacle::lasting);
  room.soon = all_last ? room.now : usable_ranges(obstacles, alloc::Heed::kLasting);
  if (room.soon.empty()) room.soon = room.now;  // Others' blocks moved between the two looks.

  segment::PoolControl& pool = segment_.pool(pool_);
  std::uint64_t immovable = 0;
  for (std::size_t i = 0; i < obstacles.size(); ++i)
    immovable += i > 0 && obstacles[i].id == obstacles[i - 1].id ? 0 : obstacles[i].range.size();
  pool.immovable_bytes = immovable - std::min<std::uint64_t>(immovable, pool.ballooned);
  if (!room.now.empty() || (!room.soon.empty() && marked_)) return room;

  for (alloc::Obstacle& obstacle : obstacles)
    obstacle.lasting = segment::is_balloon_row(obstacle.id) ||
                       segment_.entries[obstacle.id].phase() == Phase::kPage;
  if (usable_ranges(obstacles, alloc::Heed::kLasting).empty()) return Room();

  const auto now = segment::Clock::now();
  if (marked_) return now - *marked_ < kObstacleTimeout ? std::nullopt : std::optional(room);
  // Those that outlasted an earlier request's wait need not be waited for again.
  const std::chrono::nanoseconds since_seen(monotonic_ns(now) - pool.obstacles_seen_ns);
  if (room.soon.empty() && since_seen >= kObstacleTimeout) return room;
  mark_all_as_seen();
  return std::nullopt;
}

}  // namespace spillway::store
