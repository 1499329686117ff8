#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "shm/coordinator/config.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {

struct SpillWork {
  // Unless set, the pool is 256 MiB and the limits on blocks and workers fit the work.
  coordinator::StoreConfig store = {};
  std::uint64_t block_size = kMiB;
  // How much to put into the full pool, or for how long. With neither, four pools' worth.
  std::uint64_t total = 0;
  Duration duration = {};
  std::uint64_t rate = 0;  // Bytes per second from all workers together; 0 for no limit.
  std::uint64_t workers = 1;
  bool restore = true;
  bool random_gets = true;
  // Told the phase and how many bytes it has moved, a few times a second.
  std::function<void(std::string_view, std::uint64_t, Duration)> on_progress = {};
};

// A SpillWork with its defaults settled and its sizes in blocks.
struct SpillPlan {
  SpillWork work;
  std::uint64_t pool = 0;
  std::uint64_t pool_blocks = 0;   // As many as fill the pool.
  std::uint64_t timed_blocks = 0;  // At most this many follow them.
  // A run by the clock removes a worker's oldest block for each one it puts beyond this many.
  std::uint64_t kept_per_worker = 0;
};

// Fails with kInvalidArgument.
SpillPlan plan_spill(SpillWork work);

// How many of the first `blocks` ids fall to worker `rank`, when they are dealt out in turn.
inline std::uint64_t share_among(std::uint64_t blocks, std::uint64_t rank, std::uint64_t workers) {
  return (blocks + workers - 1 - rank) / workers;
}

}  // namespace spillway::bench
