#pragma once

#include <string>

#include "bench/workloads/random_reads.hpp"
#include "tools/bench/latency.hpp"

// Gets of blocks that are only on disk.
namespace spillway::bench {

// 256 MiB of small blocks, each read at most once and in a random order, through a pool of 64 MiB
// and a cold page cache.
struct SpilledGets {
  std::size_t block_size = 4 * kKiB;
  std::size_t blocks_per_call = 1;  // With more, the call is get_many.
  bool promote = true;
  std::string spill_directory;
};

struct SpilledGetTimes {
  Latencies calls = {};  // Each with the release of its views.
  double median_call_us = 0;
  double p99_call_us = 0;
  double mean_block_us = 0;
  bool reached_device = false;
};

SpilledGetTimes measure_spilled_gets(const SpilledGets& work);
RandomReadTimes measure_random_reads(const RandomReads& work, const std::string& spill_directory);

}  // namespace spillway::bench
