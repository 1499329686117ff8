#pragma once

#include <cstdint>
#include <string>

#include "tools/bench/latency.hpp"

// Stores that are given no size. `shrink` divides their data.
namespace spillway::bench {

struct GrowthFigures {
  double empty_mib = 0;
  // MiB/s, for puts of 1 MiB, and for the same copies into private huge pages that are new.
  Measured fill;
  Measured first_touch;
  double seconds_to_return = 0;  // From the removal of all, until nine tenths are back.
};
GrowthFigures measure_growth(const std::string& spill_directory, std::uint64_t shrink);

// MiB/s of memory that a store gives back when the machine seems to have none to spare.
struct GivingWay {
  double unwritten = 0;
  double with_copies = 0;
};
GivingWay measure_giving_way(const std::string& spill_directory, std::uint64_t shrink);

// Nanoseconds for calls on blocks of 1 KiB.
struct SteadyTimes {
  double put = 0;
  double get = 0;
};
struct SteadyFigures {
  SteadyTimes self_sizing;
  SteadyTimes given;
};
SteadyFigures measure_steady_state(const std::string& spill_directory);

}  // namespace spillway::bench
