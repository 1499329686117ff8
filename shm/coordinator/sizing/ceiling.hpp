#pragma once

#include <algorithm>
#include <cstdint>

#include "alloc/sizing.hpp"

namespace spillway::coordinator {

// The size of a pool that sizes itself: three quarters of what it has and what is spare. So one
// pool leaves a quarter, and several come to equal shares without knowing of each other, as each
// gives way when another grows. Switches share their buffers among ports in this way.
inline std::uint64_t ceiling_for(std::uint64_t backed, std::int64_t spare,
                                 std::uint64_t longest_arena) {
  const auto reach = static_cast<std::uint64_t>(
      std::max<std::int64_t>(static_cast<std::int64_t>(backed) + spare, 0));
  // Pages that have been swapped out seem both backed and spare.
  const std::uint64_t arena = std::min(reach, longest_arena / 5 * 4) / 4 * 3;
  return std::max(alloc::round_down(alloc::unified_within(arena), kMiB), alloc::kLeastCeiling);
}

}  // namespace spillway::coordinator
