#pragma once

#include <cstdint>

#include "shm/report/figures.hpp"
#include "shm/segment/layout/latency_histogram.hpp"
#include "spillway/report.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {

// Plain data, so that a worker can hand it back. Finer than the store's: a bucket is at most 1/32
// wide, and no time is too long for one.
using Latencies = segment::BasicLatencyHistogram<std::uint64_t, 32, 32 * 60>;

template <typename Operation>
void record_time(Latencies& latencies, const Operation& operation) {
  const auto begin = Clock::now();
  operation();
  latencies.record(whole_nanoseconds(Clock::now() - begin));
}

// A figure, and the times of the single operations behind it.
struct Measured {
  double value = 0;
  Latencies latencies = {};
};

// What was recorded between two readings of one histogram.
LatencyReport recorded_between(const LatencyReport& earlier, const LatencyReport& later);

}  // namespace spillway::bench
