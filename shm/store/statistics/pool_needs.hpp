#pragma once

#include <cstddef>
#include <cstdint>

#include "shm/store/statistics/hits.hpp"

// How large a pool a get would have needed to hit memory. That is the block, and all that would be
// evicted after it: what has been used since its own last use or, within its group, was put before
// it. Every block has its stamp anyway, so a sampled get adds those up over a sample of the rows.
// Sampling gets, rather than names, keeps one hot name from swaying the result.
namespace spillway::store {

// Weights are in fixed point.
inline constexpr std::uint64_t kWeightOfAGet = 256;

struct Sample {
  segment::Period& period;
  Outcome outcome;
  std::uint64_t weight;
  std::uint64_t number;  // Varies the rows that are looked at.
};

// The block is pinned, and not yet stamped.
void record_need_of_block(const Segment& segment, const Sample& sample, Id id, Promotes promotes);
void record_need_of_ghost(const Segment& segment, const Sample& sample, std::size_t row);

}  // namespace spillway::store
