#pragma once

#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>

#include "shm/segment/layout/statistics.hpp"

// What gets have found lately, and what they would have found in a pool of another size. Any worker
// writes these without the lock, and only for a sample of its calls. A race or a kill costs a few
// samples, and nothing here decides anything about memory.
namespace spillway::segment {

enum class Outcome : std::uint8_t { kMemoryHit, kDiskHit, kMiss };
inline constexpr std::size_t kOutcomes = 3;
template <typename T>
using ByOutcome = std::array<T, kOutcomes>;

// One stripe's hits in one group's row. They only rise, even when the row goes to another group.
struct GroupHits {
  // So many groups share a stripe's cache line.
  static constexpr std::size_t kPerLine = 4;
  static constexpr std::size_t index(Id group, Id slot) {
    return (group / kPerLine * kStripes + slot % kStripes) * kPerLine + group % kPerLine;
  }

  std::atomic<std::uint64_t> memory;
  std::atomic<std::uint64_t> disk;
};

// Sampled gets, by the smallest pool in which they would have hit memory. Each counts for as many
// gets as it stands for.
struct PoolNeeds {
  // Bins end at the pool's size times the powers of two, and at so many steps between.
  static constexpr int kStepsPerDoubling = 16;
  static constexpr int kBinOfThePool = 4 * kStepsPerDoubling;
  static constexpr int kBins = 16 * kStepsPerDoubling;
  static double multiple_at_end_of(int bin) {
    return std::exp2(static_cast<double>(bin - kBinOfThePool) / kStepsPerDoubling);
  }

  Counter pool_bytes;  // As the period began.
  ByOutcome<std::array<Counter, kBins>> bins;
  ByOutcome<Counter> hits_without_groups;  // At this size, if a block could evict its own group.
  ByOutcome<Counter> in_no_group;
  Hint<std::uint32_t> stale_group;  // The hash of the latest whose old blocks kept one out.
};

// A few seconds, from a get that came after the end of the last one.
struct Period {
  static constexpr std::uint64_t kSeconds = 5;

  Counter began;  // Unix seconds.
  ByOutcome<Counter> gets_before;
  ByOutcome<Counter> sampled;
  // Sampled disk hits that no size would have helped.
  Counter disk_only;
  Counter unpromoted;
  std::array<PoolNeeds, 2> pools;
};

// Names, sampled by their hash, that a larger pool would still hold; see
// store/statistics/ghosts.hpp.
struct Ghosts {
  static constexpr std::size_t kWays = 16;
  static constexpr std::size_t kRows = 8192;

  struct Ghost {
    Hint<std::uint64_t> size;        // 0 in a free row.
    Hint<std::uint64_t> stamp;       // Of its last use.
    Hint<std::uint64_t> expires_at;  // Unix milliseconds, or 0.
    Hint<std::uint32_t> group;       // The hash of that one's name, or 0.
    Hint<Pool> pool;
  };

  std::array<Hint<std::uint32_t>, kRows> hashes;
  std::array<Ghost, kRows> rows;
};

struct Activity {
  // A minute's, the one before, and the next.
  static constexpr std::size_t kPeriods = 60 / Period::kSeconds + 2;

  // Every get or put reads this line, and it changes a few dozen times a second at most.
  alignas(64) Hint<std::uint64_t> clock_due;     // The stamp from which a get looks at the time.
  ByOutcome<Hint<std::uint8_t>> sampling_shift;  // One get in two to this power is sampled.
  Hint<std::uint64_t> ghost_hash_limit;          // 0 until a block has been lost.
  Counter last_get_at;                           // Unix seconds.
  std::atomic<std::uint64_t> periods_begun;

  alignas(64) ByOutcome<std::atomic<std::uint64_t>> samples;
  ByOutcome<Hint<std::uint64_t>> round_began_ms;
  ByOutcome<std::atomic<std::uint64_t>> round_work_ns;
  alignas(64) std::array<Period, kPeriods> periods;
  alignas(64) Ghosts ghosts;

  // They count from 1.
  Period& period(std::uint64_t number) { return periods[number % kPeriods]; }
};

}  // namespace spillway::segment
