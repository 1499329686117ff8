#pragma once

#include <atomic>

#include "iouring/device/device.hpp"
#include "iouring/device/work_queue.hpp"
#include "iouring/files/directories.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Removes dead files on a thread of its own. Freeing a file's space can take as long as writing it
// did, and a store at its limit frees as much as it writes.
class Remover {
 public:
  // `event_fd` is signalled after each removal.
  Remover(const Directories& directories, SpillFiles& files, Warn warn, int event_fd)
      : directories_(directories), files_(files), warn_(std::move(warn)), event_fd_(event_fd) {}
  // Removes the files that are dead by now.
  ~Remover() { wake(); }
  Status start() { return queue_.add_thread("spill-remover"); }

  // After a file may have died.
  void wake();

 private:
  void remove_dead();

  const Directories& directories_;
  SpillFiles& files_;
  const Warn warn_;
  const int event_fd_;
  std::atomic<bool> queued_ = false;
  bool warned_ = false;
  WorkQueue queue_;  // Last, so that its jobs end before the rest goes.
};

}  // namespace spillway::iouring
