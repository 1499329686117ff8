#include "shm/store/sizing/balloons.hpp"

#include <algorithm>

#include "shm/segment/memory/backing.hpp"
#include "shm/store/internal/transaction.hpp"

namespace spillway::store {
namespace {

using alloc::Range;
using alloc::round_down;
using alloc::round_up;
using segment::kHugePageSize;

// Each takes some milliseconds, for which the coordinator does nothing else.
constexpr std::uint64_t kLongestGrowth = 16 * kMiB;
constexpr std::uint64_t kLongestRelease = 256 * kMiB;
constexpr int kHolesConsidered = 64;

Gap above_top(const Segment& segment, Pool pool) {
  const segment::Region arena = segment.layout.arenas[static_cast<std::size_t>(pool)];
  return {segment::top_row(pool), {top_of(segment, pool), arena.end()}};
}

Range whole_pages_of(Range range) {
  const std::uint64_t start = round_up(range.start, kHugePageSize);
  return {start, std::max(start, round_down(range.end, kHugePageSize))};
}

// Gives a balloon another range between its neighbours, or none. It adds to the open transaction.
void set_balloon(Locked& locked, Pool pool, Id row, Range range) {
  Extents extents = locked.extents(pool);
  txn(locked).add(locked.segment.pool(pool).ballooned, range.size() - extents[row].size());
  if (range.size() != 0)
    return extents.adjust(txn(locked), row, range.start, alloc::Extent::of_size(range.size()));
  extents.remove(txn(locked), row);
  txn(locked).set(locked.segment.keys[row].extent.measure, 0);
}

struct Site {
  Gap gap;
  std::uint64_t needed;  // From its start.
};

// Balloons go first, so that a pool at its full size is in one piece.
Site choose_site(const Locked& locked, const Growth& growth, std::uint64_t room) {
  const Extents extents = locked.extents(growth.pool);
  const auto lacking_below = [&](const Gap& gap) {
    const Range hole = extents.hole_below(ExtentId{gap.row});
    const std::uint64_t end = hole.start_for(growth.extent) + growth.extent;
    return growth.extent == 0 ? room : std::max(end, hole.end + 1) - hole.end;
  };
  const std::vector<Gap> balloons = balloons_of(locked.segment, growth.pool);
  for (const Gap& balloon : balloons) {
    const std::uint64_t lacking = lacking_below(balloon);
    const Range above = extents.hole_below(extents.above(ExtentId{balloon.row}));
    if (growth.extent == 0) return {balloon, room};
    if (lacking <= balloon.range.size() + above.size())
      return {balloon, std::min(lacking, balloon.range.size())};
  }
  const Gap top = above_top(locked.segment, growth.pool);
  const bool fits = lacking_below(top) <= std::min(room, top.range.size());
  return fits || balloons.empty() ? Site{top, lacking_below(top)}
                                  : Site{balloons.front(), balloons.front().range.size()};
}

// In long steps, as each makes every process map more.
std::uint64_t span_for(const Segment& segment, Pool pool, std::uint64_t end, std::uint64_t limit) {
  const std::uint64_t span = segment.pool(pool).span;
  const std::uint64_t needed = end - segment.mapped_arena(pool).offset;
  if (needed <= span) return span;
  const std::uint64_t ample = std::min(span + std::max(span / 4, 64 * kMiB), limit);
  return std::min(round_up(std::max(needed, ample), kHugePageSize), segment.shape.longest_arena);
}

// Before any block can lie there.
void widen_span(Locked& locked, Pool pool, std::uint64_t span) {
  if (span <= locked.segment.pool(pool).span) return;
  locked.segment.pool(pool).span = span;
  alloc::crash_point();
  ++locked.control.growth;
}

// So that one burst does not shut out for good a worker that has few addresses.
void narrow_span(const Locked& locked, Pool pool) {
  const Segment& segment = locked.segment;
  const std::uint64_t used = top_of(segment, pool) - segment.mapped_arena(pool).offset;
  if (used < segment.pool(pool).span / 2) segment.pool(pool).span = round_up(used, kHugePageSize);
}

// Nothing has been released since `gap` was found, so it can only have become shorter.
void deflate(Locked& locked, Pool pool, const Gap& gap, std::uint64_t end) {
  if (!segment::is_balloon_row(gap.row)) {
    if (top_of(locked.segment, pool) < end)
      locked.extents(pool).move_top(txn(locked), gap.row, end);
  } else if (const Range now = locked.segment.keys[gap.row].extent.range();
             now.size() != 0 && now.start < end) {
    set_balloon(locked, pool, gap.row, {end, now.end});
  }
  if (txn(locked).open()) txn(locked).commit();
  locked.control.progress.compaction.add();
  locked.wake_job_waiters();
}

// Takes free memory from the allocator, and gathers the ranges that are then to be punched.
class Inflater {
 public:
  Inflater(Locked& locked, const Release& release)
      : locked_(locked),
        release_(release),
        extents_(locked.extents(release.pool)),
        left_(std::min(release.bytes, kLongestRelease)) {}

  std::vector<Range> run() {
    while (lower_top() && absorb_last_balloon()) {
    }
    std::vector<ExtentId> holes;
    extents_.visit_largest_holes(kHolesConsidered, [&](ExtentId upper) {
      if (extents_.hole_below(upper).size() < kHugePageSize) return true;
      if (upper != top_) holes.push_back(upper);
      return false;
    });
    for (const ExtentId upper : holes) {
      if (!inflate_below(upper)) break;
    }
    return std::move(taken_);
  }

 private:
  static bool is_balloon(ExtentId extent) { return segment::is_balloon_row(row(extent)); }
  static Id row(ExtentId extent) { return static_cast<Id>(extent); }  // Of a balloon or an end.

  void take(Range range, std::uint64_t bytes) {
    txn(locked_).commit();
    left_ -= std::min(left_, bytes);
    taken_.push_back(range);
  }

  // Says whether it has come down to the last extent.
  bool lower_top() {
    const Range hole = extents_.hole_below(top_);
    const std::uint64_t end = round_up(hole.end - std::min(left_, hole.size()), alloc::kPageSize);
    const Range pages{round_up(end, kHugePageSize), round_up(hole.end, kHugePageSize)};
    if (end < hole.end && !release_.is_in_use(pages)) {
      extents_.move_top(txn(locked_), row(top_), end);
      take(pages, hole.end - end);
    }
    return extents_.hole_below(top_).size() == 0;
  }

  bool absorb_last_balloon() {
    const ExtentId last = extents_.below(top_);
    if (!is_balloon(last)) return false;
    const std::uint64_t start = extents_.range(last).start;
    set_balloon(locked_, release_.pool, row(last), {});
    extents_.move_top(txn(locked_), row(top_), start);
    txn(locked_).commit();
    return true;
  }

  Id free_row() const {
    const Id first = segment::first_balloon_row(release_.pool);
    for (Id id = first; id < first + segment::kBalloonsPerPool; ++id) {
      if (extents_[id].size() == 0) return id;
    }
    return kNil;
  }

  // False once two balloons have become one, as the other holes may then go by other extents.
  bool inflate_below(ExtentId upper) {
    const Range hole = extents_.hole_below(upper);
    const ExtentId lower = extents_.below(upper);
    Range pages = whole_pages_of(hole);
    const std::uint64_t size = std::min(pages.size(), round_down(left_, kHugePageSize));
    pages = is_balloon(lower) ? Range{pages.start, pages.start + size}
                              : Range{pages.end - size, pages.end};
    if (size == 0 || release_.is_in_use(pages)) return true;

    const bool joins = is_balloon(lower) && is_balloon(upper) && pages == hole;
    if (is_balloon(lower)) {
      const std::uint64_t end = joins ? extents_.range(upper).end : pages.end;
      if (joins) set_balloon(locked_, release_.pool, row(upper), {});
      set_balloon(locked_, release_.pool, row(lower), {extents_.range(lower).start, end});
    } else if (is_balloon(upper)) {
      set_balloon(locked_, release_.pool, row(upper), {pages.start, extents_.range(upper).end});
    } else if (const Id id = hole.size() >= release_.least_hole ? free_row() : kNil; id != kNil) {
      extents_.insert_at(txn(locked_), id, upper, pages);
      txn(locked_).add(locked_.segment.pool(release_.pool).ballooned, size);
    } else {
      return true;
    }
    take(pages, size);
    return !joins;
  }

  Locked& locked_;
  const Release& release_;
  Extents extents_;
  ExtentId top_{segment::top_row(release_.pool)};
  std::uint64_t left_;
  std::vector<Range> taken_;
};

// Under the lock, before any gap grows. A worker that is backing one then knows to look again.
void begin_punching(const Locked& locked) {
  locked.control.punches = (locked.control.punches + 1) | 1U;
}

Status punch(Lock& lock, const std::vector<Range>& ranges, const segment::WaitLimit& wait_limit) {
  lock.release();
  for (const Range& range : ranges) {
    alloc::crash_point();
    if (range.size() != 0) segment::punch_range(lock.segment.file.fd(), range.start, range.size());
  }
  ++lock.control.punches;
  return lock.acquire(wait_limit);
}

}  // namespace

std::vector<Gap> balloons_of(const Segment& segment, Pool pool) {
  std::vector<Gap> balloons;
  const Id first = segment::first_balloon_row(pool);
  const Id end = first + (segment.pool(pool).ballooned != 0 ? segment::kBalloonsPerPool : 0);
  for (Id row = first; row < end; ++row) {
    const Range range = segment.keys[row].extent.range();
    if (range.size() != 0) balloons.push_back({row, range});
  }
  return balloons;
}

Result<bool> back_more(Lock& lock, const Growth& growth, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  const std::uint64_t backed = backed_bytes(segment, growth.pool);
  const std::uint64_t punches = lock.control.punches;
  const bool is_coordinator = lock.own_slot() == segment::kCoordinatorSlot;
  // A dead coordinator punches no more, and its successor raises the count before it does.
  if (backed >= growth.limit ||
      (punches % 2 != 0 && !is_coordinator && segment.file.is_locked(segment::kCoordinatorSlot)))
    return false;
  const std::uint64_t room = growth.limit - backed;
  const auto [gap, needed] = choose_site(lock, growth, room);
  if (gap.range.size() == 0) return false;
  std::uint64_t end =
      round_up(gap.range.start + std::min({needed, room, kLongestGrowth}), kHugePageSize);
  if (!segment::is_balloon_row(gap.row))
    end = std::min(end, round_up(gap.range.start + room, alloc::kPageSize));
  end = std::min(end, gap.range.end);
  const Range pages{round_up(gap.range.start, kHugePageSize), round_up(end, kHugePageSize)};
  const std::uint64_t span = span_for(segment, growth.pool, pages.end, growth.limit);
  if (!is_coordinator) lock.control.workers_have_backed = true;

  lock.release();
  // Not published yet: a span that this process cannot map would keep it from the lock.
  Status status = segment.map_pool(growth.pool, span);
  if (status && pages.size() != 0) {
    status =
        segment::require_room_to_grow("the pool", std::max(pages.size(), std::min(needed, room)));
    if (status) status = segment.back({pages.start, pages.size()});
  }
  alloc::crash_point();
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  if (!status) return status;
  if (lock.control.punches != punches) return true;
  widen_span(lock, growth.pool, span);
  deflate(lock, growth.pool, gap, end);
  return true;
}

std::uint64_t free_at_the_top(const Locked& locked, Pool pool) {
  const ExtentId top{segment::top_row(pool)};
  const std::uint64_t size = locked.extents(pool).hole_below(top).size();
  return segment::is_balloon_row(static_cast<Id>(locked.extents(pool).below(top)))
             ? round_up(size + 1, kHugePageSize)
             : round_down(size, kHugePageSize);
}

Result<std::uint64_t> release_memory(Lock& lock, const Release& release,
                                     const segment::WaitLimit& wait_limit) {
  const std::uint64_t before = backed_bytes(lock.segment, release.pool);
  begin_punching(lock);
  const std::vector<Range> ranges = Inflater(lock, release).run();
  narrow_span(lock, release.pool);
  const std::uint64_t released = before - backed_bytes(lock.segment, release.pool);
  if (Status punched = punch(lock, ranges, wait_limit); !punched) return punched;
  return released;
}

Status release_strays(Lock& lock, const segment::WaitLimit& wait_limit) {
  std::vector<Range> ranges;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    ranges.push_back(whole_pages_of(above_top(lock.segment, pool).range));
    for (const Gap& balloon : balloons_of(lock.segment, pool)) ranges.push_back(balloon.range);
  }
  lock.control.workers_have_backed = false;
  begin_punching(lock);
  return punch(lock, ranges, wait_limit);
}

}  // namespace spillway::store
