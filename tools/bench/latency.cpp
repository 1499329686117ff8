#include "tools/bench/latency.hpp"

#include <algorithm>

namespace spillway::bench {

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

}  // namespace spillway::bench
