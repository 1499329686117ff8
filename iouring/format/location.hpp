#pragma once

#include <cstdint>

#include "spillway/units.hpp"

// All that the store knows of the spill format. A leaf, which any folder may include.
namespace spillway::iouring {

// A block is stored as frames of this size, the last one shorter. Each is verified on its own.
inline constexpr std::uint64_t kFrameSize = kMiB;

// Where a block's disk copy is. It never changes, and the store keeps it across restarts.
struct Location {
  std::uint32_t file = 0;  // Never 0 for a real copy.
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  // In the file; its meaning is this layer's.

  bool operator==(const Location&) const = default;
};

// A ttl that would end later ends then, so that every time fits a signed count.
inline constexpr std::uint64_t kLastExpiry = INT64_MAX;

// A persistent store's catalog lists blocks by shard: the lowest bits of the name's XXH3.
inline constexpr std::uint32_t kShardCount = 1U << 22U;
constexpr std::uint32_t shard_of(std::uint32_t name_hash) { return name_hash % kShardCount; }

}  // namespace spillway::iouring
