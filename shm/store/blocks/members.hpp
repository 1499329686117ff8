#pragma once

#include "shm/store/directory/directory.hpp"
#include "shm/store/transactions/life.hpp"

// Finding a group's blocks. They are on no list, which all its writers would have to share.
// Instead runs of rows are dealt to stripes, and a group marks those in which it has had a block.
namespace spillway::store {

// Before a block of the group is sealed in that row. Few calls find anything to write.
inline void mark_member(const Segment& segment, Id group, Id id) {
  if (group == segment::kUngrouped) return;
  const std::size_t stripe = segment::Group::stripe_of(id);
  std::atomic<std::uint64_t>& word = segment.groups[group].stripes[stripe / 64];
  const std::uint64_t bit = std::uint64_t{1} << stripe % 64;
  if ((word.load(std::memory_order_relaxed) & bit) == 0) word |= bit;
}

inline bool is_marked(const Segment& segment, Id group, Id id) {
  const std::size_t stripe = segment::Group::stripe_of(id);
  return (segment.groups[group].stripes[stripe / 64] >> stripe % 64 & 1U) != 0;
}

inline bool is_member(const Segment& segment, Id group, Id id) {
  return group_of(segment, id) == group && state_of(segment, id).has(BlockState::kVisible);
}

// It needs no lock, and finds each block that is in the group from its start to its end.
class MemberSearch {
 public:
  MemberSearch(const Segment& segment, Id group)
      : segment_(segment),
        group_(group),
        end_(std::min(segment.control.blocks.high_water + 1, segment.mapped_rows(Table::kBlocks))) {
  }

  bool is_over() const { return next_ >= end_; }

  // Reads one run at most, and so may return kNil before it is over.
  Id step() {
    constexpr Id kRun = segment::Group::kRun;
    while (!is_over() && !is_marked(segment_, group_, next_)) {
      const std::size_t stripe = segment::Group::stripe_of(next_);
      const std::uint64_t later = segment_.groups[group_].stripes[stripe / 64] >> stripe % 64;
      const auto unmarked = std::min<std::size_t>(std::countr_zero(later), 64 - stripe % 64);
      next_ = std::max(next_, (next_ / kRun + static_cast<Id>(unmarked)) * kRun);
    }
    for (const Id end = std::min(end_, (next_ / kRun + 1) * kRun); next_ < end;) {
      if (const Id id = next_++; is_member(segment_, group_, id)) return id;
    }
    return kNil;
  }

 private:
  const Segment& segment_;
  Id group_;
  Id next_ = segment::kFirstBlockRow;
  Id end_;
};

}  // namespace spillway::store
