#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "iouring/files/spill_files.hpp"
#include "shm/os/descriptor.hpp"

namespace spillway::iouring {

// Marks the spill files that are deleted or cut as lost. It hears of them from inotify, and where
// that is refused it looks at them all once a second.
class Watcher {
 public:
  using Clock = std::chrono::steady_clock;

  Watcher(const Directories& directories, SpillFiles& files)
      : directories_(directories), files_(files) {}
  // Until then it watches nothing. The losses so far need no second look.
  void start();
  // For a spill directory or one in it.
  void watch(const std::string& directory);

  // Says whether the directories may need mending. It is due when fd() is readable, and at due().
  bool look(bool readable);
  int fd() const { return inotify_.get(); }
  std::optional<Clock::time_point> due() const { return next_look_; }

 private:
  // Says whether a directory or its own files went.
  bool read_events();
  void check(std::uint32_t file);

  const Directories& directories_;
  SpillFiles& files_;
  os::Descriptor inotify_;
  std::optional<Clock::time_point> next_look_;
  std::uint64_t losses_seen_ = 0;
};

}  // namespace spillway::iouring
