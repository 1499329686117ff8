#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "alloc/extents.hpp"

namespace spillway::alloc {

// An extent that cannot move.
struct Obstacle {
  Range range;
  Id id = kNil;
  bool lasting = false;  // If not, it may be gone in a moment.
};

// A stretch of a pool between obstacles.
struct ClearRange {
  Range range;
  Id ceiling = kNil;  // The extent at which it ends.
};

enum class Heed : std::uint8_t { kAll, kLasting };

// The stretches that could hold `size` bytes if their blocks made way, the longest first.
// `obstacles` are in order of address.
std::vector<ClearRange> clear_ranges(ClearRange pool, std::span<const Obstacle> obstacles,
                                     Heed heed, std::uint64_t size);

}  // namespace spillway::alloc
