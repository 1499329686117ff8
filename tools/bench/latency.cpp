#include "tools/bench/latency.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace spillway::bench {

void LatencyRecorder::record(Duration latency) {
  const auto ns = static_cast<std::uint64_t>(std::chrono::nanoseconds(latency).count());
  const int dropped_bits = std::max(0, static_cast<int>(std::bit_width(ns)) - kStepBits - 1);
  ++counts_[(dropped_bits << kStepBits) + (ns >> dropped_bits)];
  sum_ns_ += ns;
  max_ns_ = std::max(max_ns_, ns);
}

void LatencyRecorder::add(const LatencyRecorder& other) {
  for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  sum_ns_ += other.sum_ns_;
  max_ns_ = std::max(max_ns_, other.max_ns_);
}

LatencyReport LatencyRecorder::report() const {
  LatencyReport latency{.buckets = {}, .sum_ns = sum_ns_, .max_ns = max_ns_};
  for (std::uint64_t i = 0; i < counts_.size(); ++i) {
    if (counts_[i] == 0) continue;
    const std::uint64_t dropped_bits = std::max<std::uint64_t>(i >> kStepBits, 1) - 1;
    const std::uint64_t kept = i - (dropped_bits << kStepBits);
    latency.buckets.push_back({((kept + 1) << dropped_bits) - 1, counts_[i]});
    latency.count += counts_[i];
  }
  return latency;
}

LatencyReport recorded_between(const LatencyReport& earlier, const LatencyReport& later) {
  LatencyReport latency{.buckets = {}, .sum_ns = later.sum_ns - earlier.sum_ns};
  for (LatencyReport::Bucket bucket : later.buckets) {
    const auto old =
        std::ranges::find(earlier.buckets, bucket.upper_ns, &LatencyReport::Bucket::upper_ns);
    if (old != earlier.buckets.end()) bucket.count -= old->count;
    if (bucket.count == 0) continue;
    latency.buckets.push_back(bucket);
    latency.count += bucket.count;
    latency.max_ns = std::min(bucket.upper_ns, later.max_ns);
  }
  return latency;
}

std::uint64_t quantile_ns(const LatencyReport& latency, double share) {
  const double wanted = std::ceil(share * static_cast<double>(latency.count));
  std::uint64_t seen = 0;
  for (const LatencyReport::Bucket& bucket : latency.buckets) {
    seen += bucket.count;
    if (static_cast<double>(seen) >= wanted) return std::min(bucket.upper_ns, latency.max_ns);
  }
  return latency.max_ns;
}

}  // namespace spillway::bench
