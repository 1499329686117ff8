#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "iouring/device/device.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Gives dead space back to the file system, a little at a time, so that writes go on in between.
// A small hole is put off until a write lacks room; as a rule, repacking removes its file first.
class Reclaimer {
 public:
  using Clock = std::chrono::steady_clock;

  Reclaimer(const Directories& directories, SpillFiles& files, Warn warn)
      : directories_(directories), files_(files), warn_(std::move(warn)) {}

  // Removes one file, or deals with one hole.
  void step();
  // When step() has more to do.
  std::optional<Clock::time_point> due() const { return due_; }
  // For a write that waits: whether all dead space is back. If not, it stops lingering.
  bool expedite();
  // Rises with each step.
  std::uint64_t steps() const { return steps_; }
  // Finishes the removals. Holes not yet punched are left to the next adoption.
  void finish();

 private:
  void take_batch();
  void remove_next();
  void punch_next();
  Status punch(const DeadSpace& hole) const;
  void report(const Status& outcome);

  const Directories& directories_;
  SpillFiles& files_;
  const Warn warn_;
  std::vector<DeadSpace> batch_;  // The next is last.
  std::optional<Clock::time_point> due_;
  std::uint64_t steps_ = 0;
  bool warned_ = false;
};

}  // namespace spillway::iouring
