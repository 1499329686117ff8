#pragma once

#include <string>

#include "tools/bench/latency.hpp"

// Gets of small blocks that are only on disk: 256 MiB of them, each read at most once and in a
// random order, through a pool of 64 MiB.
namespace spillway::bench {

struct SpilledGets {
  std::size_t block_size = 4 * kKiB;
  std::size_t blocks_per_call = 1;  // With more, the call is get_many.
  bool promote = true;
  std::string spill_directory;
};

struct SpilledGetTimes {
  Latencies calls = {};  // Each with the release of its views.
  double median_call_us = 0;
  double mean_block_us = 0;
  bool reached_device = false;
};

SpilledGetTimes measure_spilled_gets(const SpilledGets& work);

}  // namespace spillway::bench
