#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "spillway/report.hpp"

// Figures derived from a report, so that every view of it agrees.
namespace spillway::figures {

// Raised only when a key of to_json() goes or changes its meaning; keys may be added without.
inline constexpr int kSchemaVersion = 1;

// The sizes that a hit-rate curve has, as multiples of the pool's.
inline constexpr std::array kCurveMultiples{0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 8.0};

inline const PoolReport& pool_of(const StoreReport& report, Pool pool) {
  return pool == Pool::kOnHeap ? report.on_heap : report.off_heap;
}

// Whoever gave only --memory, or no size and uses one pool, has never heard of the heap.
inline bool has_named_pools(const StoreReport& report) {
  const PoolReport& second = report.off_heap;
  if (!report.on_heap.given && !second.given) return second.free != second.unified;
  return second.unified != 0 || report.user_memory_bytes != 0;
}

inline GetCounts gets_of(const CounterReport& counters) {
  return {counters.memory_hits, counters.disk_hits, counters.misses};
}
inline std::uint64_t total(const GetCounts& gets) {
  return gets.memory_hits + gets.disk_hits + gets.misses;
}
// From memory. Empty with no gets.
inline std::optional<double> hit_rate(const GetCounts& gets) {
  if (total(gets) == 0) return std::nullopt;
  return static_cast<double>(gets.memory_hits) / static_cast<double>(total(gets));
}

// Those declared, or those present or missing, whichever is more.
inline std::uint64_t wanted_blocks(const GroupReport& group) {
  // A report is read without the lock, so cached_blocks may be a transaction ahead of blocks.
  return std::max(
      {group.expected_blocks, group.blocks + group.missing_blocks, group.cached_blocks});
}
// From 0 to 1.
inline double fraction_cached(const GroupReport& group) {
  return static_cast<double>(group.cached_blocks) /
         static_cast<double>(std::max<std::uint64_t>(wanted_blocks(group), 1));
}

// Of a segment::BasicLatencyHistogram.
template <typename Histogram>
LatencyReport latency_report(const Histogram& histogram) {
  LatencyReport report{.buckets = {}, .sum_ns = histogram.sum, .max_ns = histogram.max};
  for (std::size_t i = 0; i < histogram.buckets.size(); ++i) {
    const std::uint64_t count = histogram.buckets[i];
    if (count != 0) report.buckets.push_back({Histogram::upper_bound(i), count});
    report.count += count;
  }
  return report;
}

// The upper edge of the bucket that holds this rank, in thousandths. Empty with no samples.
inline std::optional<std::uint64_t> percentile_ns(const LatencyReport& latency,
                                                  std::uint64_t per_mille) {
  std::uint64_t total = 0;
  for (const auto& bucket : latency.buckets) total += bucket.count;
  const std::uint64_t rank = (total * per_mille + 999) / 1000;
  std::uint64_t seen = 0;
  for (const auto& bucket : latency.buckets) {
    seen += bucket.count;
    if (seen >= rank) return std::min(bucket.upper_ns, latency.max_ns);
  }
  return std::nullopt;
}

}  // namespace spillway::figures
