#pragma once

#include <string>
#include <vector>

#include "tools/bench/common_work.hpp"

// The workloads that stay in memory. Each runs on a new store, and returns one figure or throws.
namespace spillway::bench {

struct MemoryWork : Work {
  // The store wants some, though nothing is written there.
  std::vector<std::string> spill_directories = {};
};

// Some workloads drop and refuse blocks on purpose. After this, coordinators do all their usual
// work to warn of that, but nobody has to read it.
void discard_coordinator_logs();

// These return nanoseconds per operation, all processes taken together.
double measure_get(const MemoryWork& work);
double measure_put(const MemoryWork& work);
double measure_whole_put(const MemoryWork& work);  // With Client::put.
double measure_put_and_remove(const MemoryWork& work);
// The p99 of Client::put or Client::get, in nanoseconds.
double measure_p99(Call call, const MemoryWork& work);

// The same, with 32-byte names, in a pool that the blocks fill exactly.
double measure_get_when_full(const MemoryWork& work);
double measure_refused_put(const MemoryWork& work);

// MiB/s of a new worker's first puts into a new store, and of the same copies into warm memory.
double measure_first_puts(const MemoryWork& work);
double measure_memcpy(const MemoryWork& work);

// Bytes that compaction moves per byte put. The pool holds `blocks` of the median `block_size`.
double measure_churn(const MemoryWork& work);
// The whole backed control region, in bytes per block.
double measure_control_memory(const MemoryWork& work);

// Milliseconds, and wake-ups per second, of a store with room for the blocks.
double measure_attach(const MemoryWork& work);
double measure_start(const MemoryWork& work);
double measure_idle_wakeups(const MemoryWork& work);

}  // namespace spillway::bench
