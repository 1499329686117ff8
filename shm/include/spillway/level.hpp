#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "spillway/status.hpp"

namespace spillway {

enum class Pool : std::uint8_t { kOnHeap, kOffHeap };

// Spark's storage levels. Those with replicas keep one copy and warn, as Spark does with no peer.
enum class Level : std::uint8_t {
  kNone,  // A put refuses it.
  kDiskOnly,
  kDiskOnly2,
  kDiskOnly3,
  kMemoryOnly,
  kMemoryOnly2,
  kMemoryOnlySer,
  kMemoryOnlySer2,
  kMemoryAndDisk,
  kMemoryAndDisk2,
  kMemoryAndDiskSer,
  kMemoryAndDiskSer2,
  kOffHeap,
  kMemoryAndDiskDeser,
};

struct LevelTraits {
  std::string_view name;  // As Spark spells it.
  bool disk;
  bool memory;
  Pool pool;
  bool deserialized;
  int replicas;
};

namespace detail {
inline constexpr std::array<LevelTraits, 14> kLevels{{
    {"NONE", false, false, Pool::kOnHeap, false, 1},
    {"DISK_ONLY", true, false, Pool::kOnHeap, false, 1},
    {"DISK_ONLY_2", true, false, Pool::kOnHeap, false, 2},
    {"DISK_ONLY_3", true, false, Pool::kOnHeap, false, 3},
    {"MEMORY_ONLY", false, true, Pool::kOnHeap, true, 1},
    {"MEMORY_ONLY_2", false, true, Pool::kOnHeap, true, 2},
    {"MEMORY_ONLY_SER", false, true, Pool::kOnHeap, false, 1},
    {"MEMORY_ONLY_SER_2", false, true, Pool::kOnHeap, false, 2},
    {"MEMORY_AND_DISK", true, true, Pool::kOnHeap, true, 1},
    {"MEMORY_AND_DISK_2", true, true, Pool::kOnHeap, true, 2},
    {"MEMORY_AND_DISK_SER", true, true, Pool::kOnHeap, false, 1},
    {"MEMORY_AND_DISK_SER_2", true, true, Pool::kOnHeap, false, 2},
    {"OFF_HEAP", true, true, Pool::kOffHeap, false, 1},
    {"MEMORY_AND_DISK_DESER", true, true, Pool::kOnHeap, true, 1},
}};
}  // namespace detail

constexpr const LevelTraits& traits(Level level) {
  return detail::kLevels.at(static_cast<std::size_t>(level));
}

// Takes Spark's names in any case. Fails with kInvalidArgument.
inline Result<Level> parse_level(std::string_view text) {
  const auto upper = [](char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; };
  std::string known;
  for (std::size_t i = 0; i < detail::kLevels.size(); ++i) {
    const std::string_view name = detail::kLevels[i].name;
    if (std::ranges::equal(text, name, {}, upper)) return static_cast<Level>(i);
    if (i != 0 && detail::kLevels[i].replicas == 1) known.append(" ").append(name);
  }
  return Status(Code::kInvalidArgument,
                "unknown storage level '" + std::string(text) + "'; use one of" + known);
}

}  // namespace spillway
