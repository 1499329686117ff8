#pragma once

#include <cstdint>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Which directory takes the next write: how much room each has, and which are set aside.
class Volumes {
 public:
  Volumes(const Directories& directories, const SpillFiles& files, std::uint64_t limit, Warn warn)
      : directories_(directories),
        files_(files),
        limit_(limit),
        warn_(std::move(warn)),
        aside_(directories.count()) {}

  // All directories, taking turns, with those set aside last.
  std::vector<std::size_t> in_order_of_preference() const;
  void take_turn(std::size_t directory) { turn_ = directory + 1; }

  // `unwritten` bytes are charged already but perhaps not yet seen by the file system.
  std::uint64_t room(std::size_t directory, std::uint64_t unwritten) const;
  Status no_room(std::size_t directory, std::uint64_t needed) const;
  std::uint64_t limit_bytes() const;

  void set_aside(std::size_t directory, const Status& cause);
  void mark_working(std::size_t directory) { aside_[directory] = false; }
  std::uint64_t count_aside() const;

 private:
  const Directories& directories_;
  const SpillFiles& files_;
  const std::uint64_t limit_;
  const Warn warn_;
  std::vector<bool> aside_;
  std::size_t turn_ = 0;
};

}  // namespace spillway::iouring
