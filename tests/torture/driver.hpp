#pragma once

#include <chrono>
#include <cstdint>

#include "iouring/spill_options.hpp"

namespace spillway::torture {

// Harm that the driver does on purpose, to show that it is noticed.
enum class Sabotage : std::uint8_t { kNone, kLose, kFlip, kLeak, kMiscount, kStall };

// The run lasts until the duration and both counts of kills are reached.
struct Plan {
  std::uint64_t seed = 1;
  std::chrono::seconds duration{0};
  std::uint64_t worker_kills = 0;
  std::uint64_t coordinator_kills = 0;
  std::uint32_t power_cuts = 0;           // In a run of their own, afterwards.
  std::uint32_t volume_faults = 0;        // The same.
  std::chrono::seconds hang_timeout{60};  // A longer wait is a hang.
  iouring::Backend backend = iouring::Backend::kAuto;
  Sabotage sabotage = Sabotage::kNone;
};

// Prints a summary, or throws Failure. Either way it leaves no store behind.
void run(const Plan& plan);

}  // namespace spillway::torture
