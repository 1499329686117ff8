#include "shm/coordinator/placement/compaction_pass.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/restores.hpp"
#include "shm/store/eviction/eviction.hpp"
#include "shm/store/placement/moves.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {

using store::Id;
using store::kNil;

// A small extent may need realigning, and is cheap to move.
bool can_grow_within(const segment::Segment& segment, const Request& request, alloc::Range range) {
  const alloc::Range own = segment.keys[request.id].extent.range();
  return request.growing && own.size() >= alloc::kLargeBlock && own.overlaps(range);
}

bool CompactionPass::begin(store::Locked& locked) {
  const store::Extents extents = locked.extents(request_.pool);
  in_place_ = can_grow_within(locked.segment, request_, clear_.range);
  wanted_ = request_.size + alloc::alignment_for(request_.size) -
            (in_place_ ? extents[request_.id].size() : alloc::kSmallAlignment);

  store::ExtentId cursor = in_place_ ? extents.above(store::extent_of(locked.segment, request_.id))
                                     : store::ExtentId::kNone;
  constexpr int kHolesConsidered = 256;
  // What is given back at the top leaves the arena in one piece.
  extents.visit_largest_holes(in_place_ || request_.is_for_a_hole() ? 0 : kHolesConsidered,
                              [&](store::ExtentId upper) {
                                if (extents.hole_below(upper).overlaps(clear_.range))
                                  cursor = upper;
                                return cursor != store::ExtentId::kNone;
                              });
  if (cursor == store::ExtentId::kNone) {
    cursor = store::extent_of(locked.segment, clear_.ceiling);
    const bool stands = extents.above(extents.below(cursor)) == cursor;
    if (!stands || extents.range(cursor).start != clear_.range.end) return false;
  }
  const alloc::Range gap = extents.hole_below(cursor);
  upward_ = gap.start + wanted_ <= clear_.range.end;
  store::set_reserved_range(locked, request_.pool, cursor, range_around(gap));
  return true;
}

// Once the hole is large enough, it heads for the draft.
void CompactionPass::steer(const store::Extents& extents, alloc::Range gap) {
  const bool draft_is_above = extents[request_.id].start >= gap.end;
  if (gap.size() >= wanted_ && upward_ != draft_is_above && reversals_left_-- > 0)
    upward_ = draft_is_above;
}

// Where the hole will be if the blocks ahead find room elsewhere.
alloc::Range CompactionPass::range_around(alloc::Range gap) const {
  const std::uint64_t size = std::min(wanted_, clear_.range.size());
  const std::uint64_t start = std::clamp(upward_ ? gap.start : gap.end - std::min(gap.end, size),
                                         clear_.range.start, clear_.range.end - size);
  return {std::min(start, gap.start), std::max(start + size, gap.end)};
}

bool CompactionPass::ends_at(const store::Locked& locked, store::ExtentId extent) const {
  const Id id = store::row_of(locked.segment, extent);
  return id < segment::kFirstBlockRow || locked.entry(id).phase() == store::Phase::kPage ||
         !locked.extents(request_.pool).range(extent).overlaps(clear_.range);
}

CompactionPass::State CompactionPass::step(store::Locked& locked) {
  if (wanted_ == 0) return begin(locked) ? State::kGoing : State::kOutdated;
  const store::Extents extents = locked.extents(request_.pool);
  const store::ExtentId cursor{locked.segment.pool(request_.pool).arena.cursor.get()};
  const alloc::Range gap = extents.hole_below(cursor);
  if (in_place_) steer(extents, gap);

  const store::ExtentId ahead = upward_ ? cursor : extents.below(cursor);
  if (ends_at(locked, ahead)) {
    upward_ = !upward_;
    return ++walls_met_ < (in_place_ ? 3 : 2) ? State::kGoing : State::kExhausted;
  }
  store::set_reserved_range(locked, request_.pool, cursor, range_around(gap));
  const Id next = obstacle_ = store::row_of(locked.segment, ahead);
  if (!store::try_latch_row(locked, next) || store::extent_of(locked.segment, next) != ahead)
    return State::kObstructed;
  const store::Condition condition = locked.entry(next).condition;
  if (condition.place == store::Place::kAwaitingRead) return State::kAwaitsDisk;
  if (const auto reader = store::reader_of(locked.segment, next))  // A worker may be stopped.
    return *reader == segment::kCoordinatorSlot ? State::kAwaitsDisk : State::kObstructed;
  // The worker of any growing draft waits, and will ask where its bytes are.
  if (store::is_unsealed(condition) && condition.place != store::Place::kGrowing)
    return State::kObstructed;
  return clear_away(locked, next, gap);
}

CompactionPass::State CompactionPass::clear_away(store::Locked& locked, Id id, alloc::Range gap) {
  const segment::Segment& segment = locked.segment;
  const store::Extents extents = locked.extents(request_.pool);
  const std::uint64_t size = extents[id].size();
  if (const store::ExtentId elsewhere =
          id == request_.id ? store::ExtentId::kNone : extents.find_hole(size);
      elsewhere != store::ExtentId::kNone)
    return store::begin_move(locked, id, elsewhere, size) ? State::kGoing : State::kObstructed;

  if (effort_ == Effort::kEvicting &&
      store::group_of(segment, id) != store::exempted_by(store::group_of(segment, request_.id))) {
    const store::Ousting ousting = store::oust(locked, id);
    if (ousting == store::Ousting::kDone) return State::kGoing;
    if (ousting == store::Ousting::kBeingWritten) return State::kAwaitsDisk;
  }
  if (effort_ == Effort::kCheap && size > gap.size()) {
    if (passes_left_-- == 0) return State::kExhausted;
  } else if (extents.slide_target(id, !upward_) != extents[id].start) {
    if (!store::begin_slide(locked, id, !upward_)) return State::kObstructed;
  }
  const store::ExtentId passed = store::extent_of(segment, id);
  store::set_reserved_range(locked, request_.pool, upward_ ? extents.above(passed) : passed,
                            segment.pool(request_.pool).arena.reserved());
  return State::kGoing;
}

}  // namespace spillway::coordinator
