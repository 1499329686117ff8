#include "alloc/compaction_plan.hpp"

#include <algorithm>

#include "alloc/sizing.hpp"

namespace spillway::alloc {

ArenaSurvey::ArenaSurvey(const ExtentAllocator& extents, const std::function<bool(Id)>& can_move)
    : extents_(extents) {
  Totals totals;
  for (Id id = extents.lowest(); id != kNil; id = extents[id].by_address.next) {
    const Extent& extent = extents[id];
    const bool fixed = !extent.is_hole() && !can_move(extent.owner);
    items_.push_back({id, extent.owner, fixed, totals});
    if (extent.is_hole()) {
      totals.free += extent.size;
      fragmentation_.largest_hole = std::max(fragmentation_.largest_hole, extent.size.get());
    } else {
      totals.used += extent.size;
      ++(extent.size >= kLargeBlock ? totals.large : totals.small);
    }
    if (fixed) fragmentation_.immovable += extent.size;
  }
  items_.push_back({kNil, kNil, true, totals});
  fragmentation_.free = totals.free;
}

std::optional<CompactionPlan> ArenaSurvey::plan_hole(std::uint64_t size) const {
  for (const Item& item : items_) {
    if (!item.fixed && item.owner == kNil && extents_.fits(item.extent, size)) {
      return CompactionPlan{.slides = {}, .hole = item.extent};
    }
  }
  return cheapest_run(size + alignment_for(size) - kSmallAlignment, std::nullopt);
}

std::optional<CompactionPlan> ArenaSurvey::plan_growth(Id extent, std::uint64_t size) const {
  if (extents_[extent].size < kLargeBlock) return std::nullopt;  // It may need realigning.
  const auto anchor = std::ranges::find(items_, extent, &Item::extent);
  // Both ends of the run may be unaligned, and yields() allows for only one.
  return cheapest_run(size - extents_[extent].size + kPageSize, anchor - items_.begin());
}

// Packing loses part of a page wherever a large extent follows a small one or starts the run.
bool ArenaSurvey::yields(std::size_t first, std::size_t last, std::uint64_t size) const {
  const Totals& from = items_[first].before;
  const Totals& to = items_[last + 1].before;
  const std::uint64_t paddings = std::min(to.large - from.large, to.small - from.small + 1);
  return to.free - from.free >= size + paddings * kPageSize;
}

std::optional<CompactionPlan> ArenaSurvey::cheapest_run(std::uint64_t size,
                                                        std::optional<std::size_t> anchor) const {
  struct Run {
    std::size_t first;
    std::size_t last;
    std::uint64_t cost;
  };
  std::optional<Run> best;
  std::size_t first = 0;
  for (std::size_t last = 0; last < items_.size(); ++last) {
    if (items_[last].fixed) first = last + 1;
    if (first > anchor.value_or(last) || last < anchor.value_or(0)) continue;
    if (!yields(first, last, size)) continue;
    while (first < anchor.value_or(last) && yields(first + 1, last, size)) ++first;
    // An anchor that starts the run stays where it is.
    const std::size_t first_moved = first + (anchor == first ? 1 : 0);
    const std::uint64_t cost = items_[last + 1].before.used - items_[first_moved].before.used;
    if (!best || cost < best->cost) best = Run{first, last, cost};
  }
  if (!best) return std::nullopt;

  CompactionPlan plan{.slides = {}, .bytes_moved = best->cost};
  const std::size_t last_downward = anchor.value_or(best->last);
  for (std::size_t i = best->first + 1; i <= last_downward; ++i) {
    if (items_[i].owner != kNil) plan.slides.push_back({items_[i].owner, false});
  }
  for (std::size_t i = best->last; i > last_downward; --i) {
    if (items_[i].owner != kNil) plan.slides.push_back({items_[i].owner, true});
  }
  return plan;
}

std::uint64_t slide_target(const Extent& extent, const Extent& hole) {
  const std::uint64_t alignment = alignment_for(extent.size);
  return hole.start < extent.start ? round_up(hole.start, alignment)
                                   : round_down(hole.end() - extent.size, alignment);
}

}  // namespace spillway::alloc
