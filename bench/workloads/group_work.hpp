#pragma once

#include <string>

#include "tools/bench/latency.hpp"

// Puts of 128 bytes at the default level, into a full pool of 128 MiB.
namespace spillway::bench {

enum class Grouping : std::uint8_t {
  kNone,
  kOne,         // The group that fills the pool.
  kOneThenTwo,  // That group and a second, in turn.
  kTwoInTurn,   // Two groups in turn, which have filled it so.
};

// Microseconds of CPU time for each put, the worker's and the coordinator's together. The latencies
// are those of the calls. `shrink` divides the pool and the count of puts.
Measured measure_group_puts(Grouping grouping, const std::string& spill_directory,
                            std::uint64_t shrink);

}  // namespace spillway::bench
