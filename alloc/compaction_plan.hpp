#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "alloc/extents.hpp"

namespace spillway::alloc {

// Moves an extent to the far end of the hole beside it.
struct Slide {
  Id owner;
  bool upward;
};

struct CompactionPlan {
  std::vector<Slide> slides;  // In order. They gather the holes of one run into one.
  Id hole = kNil;             // Instead of slides: a hole that fits as it is.
  std::uint64_t bytes_moved = 0;
};

struct Fragmentation {
  std::uint64_t free = 0;
  std::uint64_t largest_hole = 0;
  std::uint64_t immovable = 0;
};

// A pool's extents at one moment, from which to choose the cheapest run of blocks to move.
class ArenaSurvey {
 public:
  ArenaSurvey(const ExtentAllocator& extents, const std::function<bool(Id owner)>& can_move);

  // For a hole of `size` bytes. Nothing if immovable extents split the free space too finely.
  std::optional<CompactionPlan> plan_hole(std::uint64_t size) const;
  // For a hole just above a large extent, so that it can grow to `size` in place.
  std::optional<CompactionPlan> plan_growth(Id extent, std::uint64_t size) const;
  const Fragmentation& fragmentation() const { return fragmentation_; }

 private:
  struct Totals {
    std::uint64_t free = 0;
    std::uint64_t used = 0;
    std::uint32_t large = 0;
    std::uint32_t small = 0;
  };
  struct Item {
    Id extent;
    Id owner;
    bool fixed;
    Totals before;
  };

  bool yields(std::size_t first, std::size_t last, std::uint64_t size) const;
  std::optional<CompactionPlan> cheapest_run(std::uint64_t size,
                                             std::optional<std::size_t> anchor) const;

  const ExtentAllocator& extents_;
  std::vector<Item> items_;  // With one more at the end, for its totals.
  Fragmentation fragmentation_;
};

// Where a slide through `hole` would put the extent. Its own start if alignment leaves no room.
std::uint64_t slide_target(const Extent& extent, const Extent& hole);

}  // namespace spillway::alloc
