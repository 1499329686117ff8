#pragma once

#include <atomic>
#include <cstdint>

#include "shm/segment/layout/statistics.hpp"
#include "shm/segment/sync/signal.hpp"

namespace spillway::segment {

// What the workers and the coordinator of a persistent store tell each other.
struct Saving {
  // Unix time, or 0. Whoever sets a bit in Segment::changed_shards then sets this if it is 0. The
  // coordinator clears it before it reads those.
  std::atomic<std::uint64_t> changed_since_ms;
  // The sealed blocks that are to last, saved or not, and the length of their names and payloads.
  Logged<std::uint64_t> lasting_blocks;
  Logged<std::uint64_t> lasting_bytes;

  // A flush takes the next number. The coordinator raises one of the other two to it.
  alignas(64) std::atomic<std::uint64_t> flushes_asked;
  std::atomic<std::uint64_t> flushes_done;
  std::atomic<std::uint64_t> flushes_failed;
  Signal flush_ended;

  // The rest is the coordinator's to write.
  Counter steps;  // Rises while a save gets on.
  Counter shards_saved;
  Counter shards_to_save;
  std::atomic<std::uint64_t> taken_since_ms;  // The same for changes taken and not yet saved.
  std::atomic<Code> failure_code;
  Words<64> failure;  // Of the last save that failed.
  std::atomic<bool> failing;
  Words<64> damage;  // What was found on opening the catalog.
  std::atomic<std::uint64_t>
      catalog_end;  // Of a read-only store: the number after its last section's.

  bool changed() const { return changed_since_ms != 0; }
  // In the order in which a time moves from the one to the other.
  std::uint64_t unsaved_since_ms() const {
    const std::uint64_t untaken = changed_since_ms;
    const std::uint64_t taken = taken_since_ms;
    return taken != 0 ? taken : untaken;
  }
};

}  // namespace spillway::segment
