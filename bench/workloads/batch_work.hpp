#pragma once

#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"

// Rounds in which each process puts `blocks` new blocks, in batches of 256. The figure is
// nanoseconds per batch, all processes taken together, and the latencies are those of a batch.
namespace spillway::bench {

Measured measure_batch_puts(const MemoryWork& work);
// The same copies into warm private memory.
Measured measure_batch_copies(const MemoryWork& work);

}  // namespace spillway::bench
