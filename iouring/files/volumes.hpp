#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/files/errands.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Which directory takes the next write: how much room each has, and which are set aside. A thread
// measures the volumes, and what has been charged since is taken off.
class Volumes {
 public:
  Volumes(const Directories& directories, const SpillFiles& files, Reclaimer& reclaimer,
          Errands& lookups, std::uint64_t limit, Warn warn)
      : directories_(directories),
        files_(files),
        reclaimer_(reclaimer),
        lookups_(lookups),
        limit_(limit),
        warn_(std::move(warn)),
        aside_(directories.count()) {}

  // This one waits for the volumes.
  void measure_at_start();
  // `unwritten` bytes are charged already but perhaps not yet seen by the file system.
  void measure_now_and_then(std::uint64_t unwritten);

  // A moment, by which some space had been released.
  struct Mark {
    std::uint64_t ticket = 0;
    std::uint64_t measurements = 0;
  };
  Mark mark() const { return {reclaimer_.ticket(), measurements_}; }
  // With no write in flight: whether that space is back and the volumes have been measured since,
  // so that room() is exact. If not, a later poll of the store has news.
  bool has_settled(const Mark& since);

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
    // The rest is as of its start.
    std::uint64_t number = 0;
    std::uint64_t reclaimed = 0;
    std::uint64_t ever_written = 0;
    std::uint64_t used = 0;
  };

  Measurement begin_measurement(std::uint64_t unwritten);
  static Measurement complete(Measurement measurement, const Directories& directories);
  void measure(std::uint64_t unwritten);

  const Directories& directories_;
  const SpillFiles& files_;
  Reclaimer& reclaimer_;
  Errands& lookups_;
  const std::uint64_t limit_;
  const Warn warn_;
  std::vector<bool> aside_;
  std::size_t turn_ = 0;
  Measurement latest_;
  std::uint64_t measurements_ = 0;  // Begun.
  std::chrono::steady_clock::time_point next_measurement_;
};

}  // namespace spillway::iouring
