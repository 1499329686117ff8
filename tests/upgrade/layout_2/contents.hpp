#pragma once

#include <chrono>

#include "../layout_1/contents.hpp"

// What each fixture holds. It builds against release 0.2.0 and against today's code.
namespace spillway::testing::layout_2 {

using layout_1::Block;
using layout_1::bytes_of;

inline constexpr std::uint64_t kSpillLimit = 96 * kMiB;
// Of the ttl of "expiring", and of the leases of "leased" and "only leased".
inline constexpr Timeout kCentury = std::chrono::years(100);
// Holes are punched between these, by removing those that were put in turn with them.
inline constexpr std::size_t kBetweenHoles = 8;

// Besides those of layout 1.
inline std::vector<Block> more_blocks() {
  std::vector<Block> all{{"expiring", 201, Level::kDiskOnly, false, true},
                         {"before the lease", 202, Level::kDiskOnly, false, true, "leased"},
                         {"under the lease", 203, Level::kMemoryAndDisk, true, false, "leased"},
                         {"changed on disk", 204, Level::kDiskOnly, false, true},
                         {"changed in memory", 205, Level::kMemoryAndDisk, true, false},
                         {"removed late", 206, Level::kDiskOnly, false, true}};
  for (std::size_t i = 0; i < kBetweenHoles; ++i)
    all.push_back({"between holes " + std::to_string(i), 20000 + i, Level::kDiskOnly, false, true});
  return all;
}

// What "persistent_crashed" put after its last save, besides removing "removed late".
inline std::vector<Block> unsaved_blocks() {
  return {{"changed on disk", 304, Level::kDiskOnly, false, true},
          {"new on disk", 30000, Level::kDiskOnly, false, true},
          {"changed in memory", 305, Level::kMemoryAndDisk, true, false},
          {"new in memory", 307, Level::kMemoryAndDisk, true, false, "table"}};
}

}  // namespace spillway::testing::layout_2
