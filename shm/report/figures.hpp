#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "spillway/report.hpp"

// Figures derived from a report, so that every view of it agrees.
namespace spillway::figures {

// Raised only when a key of to_json() goes or changes its meaning; keys may be added without.
inline constexpr int kSchemaVersion = 1;

// Blocks in memory, of those declared or of those present, whichever is more. From 0 to 1.
inline double fraction_cached(const GroupReport& group) {
  // A report is read without the lock, so cached_blocks may be a transaction ahead of blocks.
  const std::uint64_t total = std::max({group.expected_blocks, group.blocks, group.cached_blocks});
  return total == 0 ? 0 : static_cast<double>(group.cached_blocks) / static_cast<double>(total);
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
