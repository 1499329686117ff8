#pragma once

#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"

// Puts into a pool that blocks with 32-byte names fill exactly, once each has been read.
namespace spillway::bench {

// Nanoseconds per put, after gets in a random order.
double measure_evicting_put(const MemoryWork& work);
// The same, and the same puts into a pool with room. The latencies come from a second run, since
// reading the clock around each put would flatter the ratio of the two.
Measured measure_puts_that_evict(const MemoryWork& work);
Measured measure_puts_with_room(const MemoryWork& work);

enum class ReadOrder : std::uint8_t { kAsPut, kRandom };

// MiB/s of puts of `size` bytes that replace a sixteenth of the pool.
Measured measure_large_puts(const MemoryWork& work, std::size_t size, ReadOrder order);

}  // namespace spillway::bench
