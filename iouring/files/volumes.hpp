#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "iouring/device/device.hpp"
#include "iouring/files/directories.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Which directory takes the next write: how much room each has, and which are set aside. What has
// been charged since the volumes were measured is taken off.
class Volumes {
 public:
  Volumes(const Directories& directories, const SpillFiles& files, std::uint64_t limit, Warn warn)
      : directories_(directories),
        files_(files),
        limit_(limit),
        warn_(std::move(warn)),
        aside_(directories.count()) {}

  // `unwritten` bytes are charged already but perhaps not yet seen by the file system.
  void measure(std::uint64_t unwritten = 0);
  void measure_now_and_then(std::uint64_t unwritten);
  std::chrono::steady_clock::time_point next_measurement() const { return next_measurement_; }

  // All directories, taking turns, with those set aside last.
  std::vector<std::size_t> in_order_of_preference() const;
  void take_turn(std::size_t directory) { turn_ = directory + 1; }

  std::uint64_t room(std::size_t directory, std::uint64_t overdraft = 0) const;
  Status no_room(std::size_t directory, std::uint64_t needed) const;
  std::uint64_t limit_bytes() const;

  void set_aside(std::size_t directory, const Status& cause);
  void mark_working(std::size_t directory) { aside_[directory] = false; }
  bool is_aside(std::size_t directory) const { return aside_[directory]; }
  std::uint64_t count_aside() const;

 private:
  struct Measurement {
    std::vector<std::optional<std::uint64_t>> room;  // Nothing if a volume does not tell its size.
    std::uint64_t total_room = 0;
    std::uint64_t least_overrun = UINT64_MAX;  // What must go before any volume has room.
    std::uint64_t ever_written = 0;
    std::uint64_t used = 0;
  };

  const Directories& directories_;
  const SpillFiles& files_;
  const std::uint64_t limit_;
  const Warn warn_;
  std::vector<bool> aside_;
  std::size_t turn_ = 0;
  Measurement latest_;
  std::chrono::steady_clock::time_point next_measurement_ =
      std::chrono::steady_clock::time_point::max();
};

}  // namespace spillway::iouring
