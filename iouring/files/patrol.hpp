#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "iouring/files/file_maker.hpp"
#include "iouring/files/volumes.hpp"

namespace spillway::iouring {

// Looks at the files that the watcher suspects, marks those that are gone or cut as lost, and has
// their directories mended.
class Patrol {
 public:
  Patrol(const Directories& directories, Watcher& watcher, SpillFiles& files, FileMaker& maker,
         Volumes& volumes, Errands& lookups, Warn warn)
      : directories_(directories),
        watcher_(watcher),
        files_(files),
        maker_(maker),
        volumes_(volumes),
        lookups_(lookups),
        warn_(std::move(warn)) {}

  // The losses so far need no second look.
  void start() { losses_seen_ = files_.lost_files(); }
  void poll();

 private:
  void survey(const std::vector<std::uint32_t>& suspects);
  void mend_directories();

  const Directories& directories_;
  Watcher& watcher_;
  SpillFiles& files_;
  FileMaker& maker_;
  Volumes& volumes_;
  Errands& lookups_;
  const Warn warn_;
  std::uint64_t losses_seen_ = 0;
  bool surveying_ = false;
  std::size_t mending_ = 0;
  bool mend_wanted_ = false;
};

}  // namespace spillway::iouring
