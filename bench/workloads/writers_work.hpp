#pragma once

#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"

// Processes that put flat out, each under names of its own.
namespace spillway::bench {

enum class Writing : std::uint8_t {
  kReplacing,  // `blocks` names among them all, at the default level and with room.
  kEvicting,   // New names, into a pool that `blocks` of them fill.
  kFilling,    // They put `blocks` new names and remove them, in turn.
  kGrouped,    // As kReplacing, in a group.
  kCreating,   // As kReplacing, through a writer, which takes the lock twice.
};

struct WritersTimes {
  Measured call;           // Nanoseconds, all processes taken together.
  double least_share = 0;  // The calls of the process that made fewest, over the mean.
};
// The latencies and the share come from a second run, which reads the clock around each call.
WritersTimes measure_writers(Writing writing, const MemoryWork& work);

// Shares of the moments at which a writer was stopped.
struct Stops {
  double in_lock = 0;
  double holding_up = 0;  // Another, which then made a thousand such calls.
};
Stops measure_stops(Writing writing, const MemoryWork& work);

}  // namespace spillway::bench
