#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "iouring/device/device.hpp"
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
  ~Remover();
  Status start();

  // After a file may have died.
  void wake();

 private:
  void run();
  // Nothing once it is to stop and no file is dead.
  std::optional<std::uint32_t> wait_for_a_dead_file();

  const Directories& directories_;
  SpillFiles& files_;
  const Warn warn_;
  const int event_fd_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace spillway::iouring
