#pragma once

#include <cstdint>
#include <optional>

#include "spillway/report.hpp"
#include "tools/bench/spill_plan.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {

// One phase's traffic, as the store counted it.
struct Transfer {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  Duration elapsed = {};
  Duration coordinator_cpu = {};
  Duration reader_cpu = {};        // Of the workers that read back, with their check of the bytes.
  std::uint64_t device_bytes = 0;  // As the kernel counted it.
  LatencyReport latency = {};

  double rate() const { return mib_per_second(bytes, elapsed); }
  double seconds_per_gib(Duration cpu) const {
    return seconds(cpu) * static_cast<double>(kGiB) / static_cast<double>(bytes);
  }
  // Writes under way when a phase begins were counted by the kernel earlier: hence the slack.
  bool reached_device() const { return device_bytes >= bytes - bytes / 20; }
};

struct SpillOutcome {
  std::uint64_t pool = 0;
  DiskReport disk;
  Transfer spill;  // Its time includes the final sync.
  Duration sync_time = {};
  double blocks_per_submission = 0;
  double put_rate = 0;           // MiB/s, as the workers saw it.
  LatencyReport put_stall;       // Waiting for room in the full pool.
  LatencyReport put;             // That wait, the copy and the seal.
  LatencyReport empty_pool_put;  // At the same pace.
  std::optional<Transfer> restore;
  std::optional<Transfer> random_gets;
};

// Puts into a full pool, reads everything back with prefetch, then gets at random without, checking
// every byte that it reads. Throws Error.
SpillOutcome measure_spill(const SpillWork& work);

}  // namespace spillway::bench
