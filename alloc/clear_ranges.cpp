#include "alloc/clear_ranges.hpp"

#include <algorithm>
#include <functional>

namespace spillway::alloc {

std::vector<ClearRange> clear_ranges(ClearRange pool, std::span<const Obstacle> obstacles,
                                     Heed heed, std::uint64_t size) {
  std::vector<ClearRange> found;
  for (const Obstacle& obstacle : obstacles) {
    if (heed == Heed::kLasting && !obstacle.lasting) continue;
    const Range below{pool.range.start, obstacle.range.start};
    if (below.fits(size)) found.push_back({below, obstacle.id});
    pool.range.start = std::max(pool.range.start, obstacle.range.end);
  }
  if (pool.range.fits(size)) found.push_back(pool);
  std::ranges::stable_sort(found, std::greater(),
                           [](const ClearRange& clear) { return clear.range.size(); });
  return found;
}

}  // namespace spillway::alloc
