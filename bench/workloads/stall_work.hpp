#pragma once

#include "bench/workloads/lock_watch.hpp"
#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"

// Looks for stalls in a pool's life: it is filled, read at random, turned over by puts that evict,
// given small groups to remove, and emptied at random.
namespace spillway::bench {

// In the calling thread's CPU time.
struct CallTimes {
  Latencies put = {};
  Latencies get = {};
  Latencies remove = {};
  Latencies remove_group = {};
};

CallTimes measure_call_times(const MemoryWork& work);

LockWatch watch_lock_under_calls(const MemoryWork& work);
// While the full pool is checked, and a worker puts a block every millisecond.
LockWatch watch_lock_under_check(const MemoryWork& work);

}  // namespace spillway::bench
