#pragma once

#include <cstdint>

#include "shm/report/figures.hpp"
#include "shm/segment/latency_histogram.hpp"
#include "spillway/report.hpp"

namespace spillway::bench {

// Plain data, so that a worker can hand it back. Finer than the store's: a bucket is at most 1/32
// wide, and no time is too long for one.
using Latencies = segment::BasicLatencyHistogram<std::uint64_t, 32, 32 * 60>;

// What was recorded between two readings of one histogram.
LatencyReport recorded_between(const LatencyReport& earlier, const LatencyReport& later);

}  // namespace spillway::bench
