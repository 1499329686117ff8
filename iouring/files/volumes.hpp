#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "iouring/device/device.hpp"
#include "iouring/files/directories.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Which directory takes the next write: how much room each has, and which are set aside. What has
// been charged since the volumes were measured is taken off.
//
// Emptying a pack takes room before it frees any. So writes leave a reserve: under the limit by
// counting, and on the volume as a file.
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
  // Measures if that is due, and fits the reserve to the packs and to the round under way.
  void tend(std::uint64_t unwritten);
  // Whether the volume was too full for the whole reserve, which then has first claim on any space
  // that returns.
  bool owes_reserve() const;
  std::chrono::steady_clock::time_point next_measurement() const { return next_measurement_; }

  // All directories, taking turns, with those set aside last.
  std::vector<std::size_t> in_order_of_preference() const;
  void rotate_past(std::size_t directory) { first_ = directory + 1; }

  // For a write that is not part of a round of repacking.
  std::uint64_t room(std::size_t directory) const;
  // `promised` bytes are a write's that has been placed, and are not charged yet.
  SpillFiles::Room room_to_repack(std::uint64_t promised) const;
  // So that the reserve is a small part of what the store may use.
  std::uint64_t largest_pack() const;
  Status no_room(std::size_t directory, std::uint64_t needed) const;
  std::uint64_t limit_bytes() const;
  void set_limit(std::uint64_t limit) {
    limit_ = limit;
    next_measurement_ = {};
  }

  void set_aside(std::size_t directory, const Status& cause);
  void mark_working(std::size_t directory) { aside_[directory] = false; }
  bool is_aside(std::size_t directory) const { return aside_[directory]; }
  std::uint64_t count_aside() const;

 private:
  struct Measurement {
    std::vector<std::uint64_t> room;  // Until each volume is 95% full.
    std::vector<std::uint64_t> free;
    std::uint64_t reserve = 0;
    std::uint64_t total_room = 0;
    std::uint64_t least_overrun = UINT64_MAX;  // What must go before any volume has room.
    std::uint64_t ever_written = 0;
    std::uint64_t used = 0;
  };

  std::uint64_t less_new_writes(std::uint64_t measured) const;
  std::uint64_t room_under_limit() const;

  const Directories& directories_;
  const SpillFiles& files_;
  std::uint64_t limit_;
  const Warn warn_;
  std::vector<bool> aside_;
  std::size_t first_ = 0;
  Measurement latest_;
  std::array<std::uint64_t, 3> tended_for_{};
  std::chrono::steady_clock::time_point next_measurement_;
};

}  // namespace spillway::iouring
