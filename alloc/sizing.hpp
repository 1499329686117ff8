#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "spillway/level.hpp"
#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::alloc {

// Spark's settings. `--memory X` is {.on_heap = X, .off_heap = 0, .reserved = 0, .fraction = 1}.
struct MemorySettings {
  std::uint64_t on_heap = kGiB;
  std::uint64_t off_heap = 512 * kMiB;
  std::uint64_t reserved = 300 * kMiB;
  double fraction = 0.6;
  double storage_fraction = 0.5;
  bool self_sizing = false;  // Both pools. The sizes above then only give user memory its own.
};

struct PoolSize {
  std::uint64_t unified = 0;
  std::uint64_t storage_region = 0;
  std::uint64_t headroom = 0;  // Uncharged, so that what the ledger admits also fits.
  bool self_sizing = false;

  std::uint64_t arena() const { return unified + headroom; }
  bool operator==(const PoolSize&) const = default;
};

struct CarveUp {
  std::uint64_t reserved = 0;
  std::uint64_t user = 0;
  std::array<PoolSize, 2> pools;
  double fraction = 1;
  double storage_fraction = 0.5;

  const PoolSize& pool(Pool which) const { return pools[static_cast<std::size_t>(which)]; }
  bool operator==(const CarveUp&) const = default;
};

// Fails with kInvalidArgument, naming the flag to change.
Result<CarveUp> carve_up(const MemorySettings& settings);
PoolSize pool_of(std::uint64_t unified, double storage_fraction);
// The largest pool whose arena is no longer than this.
std::uint64_t unified_within(std::uint64_t arena);

// Where a size is asked for, this asks for none.
inline constexpr std::uint64_t kSelfSizing = UINT64_MAX - 1;
// A pool that sizes itself starts with so much, and keeps it. Its arena fills one huge page.
inline constexpr std::uint64_t kLeastCeiling = 1792 * kKiB;

inline constexpr std::uint64_t kPageSize = 4 * kKiB;
inline constexpr std::uint64_t kSmallAlignment = 64;
// From here up, padding to a page costs at most the 1/16 that headroom covers.
inline constexpr std::uint64_t kLargeBlock = 64 * kKiB;
// Keeps every sum of sizes far from overflow.
inline constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 50;

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t power_of_two) {
  return value & ~(power_of_two - 1);
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t power_of_two) {
  return round_down(value + power_of_two - 1, power_of_two);
}
constexpr std::uint64_t alignment_for(std::uint64_t size) {
  return size > kLargeBlock - kSmallAlignment ? kPageSize : kSmallAlignment;
}
// Beyond the 1/16: room to align a request, and to relocate a small block that grows.
constexpr std::uint64_t arena_for(std::uint64_t unified) {
  return unified == 0 ? 0 : round_up(unified + unified / 16 + 2 * kLargeBlock, kPageSize);
}
// How much of a pool small blocks take at a time. It is within the headroom.
constexpr std::uint64_t zone_for(std::uint64_t unified) {
  return unified < kMiB ? 0
                        : std::clamp(round_down(unified / 64, kPageSize), kLargeBlock, 4 * kMiB);
}
// What a block of `size` bytes occupies and is charged.
constexpr std::uint64_t charge_for(std::uint64_t size) {
  return round_up(size, alignment_for(size));
}

}  // namespace spillway::alloc
