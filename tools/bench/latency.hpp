#pragma once

#include <array>
#include <cstdint>

#include "spillway/report.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {

// Plain data, so that a worker can hand it back. Its buckets are at most 1/32 wide.
class LatencyRecorder {
 public:
  void record(Duration latency);
  void add(const LatencyRecorder& other);
  LatencyReport report() const;

 private:
  static constexpr int kStepBits = 5;

  std::array<std::uint64_t, 64 << kStepBits> counts_ = {};
  std::uint64_t sum_ns_ = 0;
  std::uint64_t max_ns_ = 0;
};

// What was recorded between two readings of one histogram.
LatencyReport recorded_between(const LatencyReport& earlier, const LatencyReport& later);

// The least bucket bound that covers `share` of the samples, or their maximum if that is lower.
std::uint64_t quantile_ns(const LatencyReport& latency, double share);

}  // namespace spillway::bench
