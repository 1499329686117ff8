#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"

namespace spillway::iouring {

// Hears from inotify which spill files may have been deleted or cut. Where inotify is refused, it
// suspects them all once a second.
class Watcher {
 public:
  // Signals `event_fd` whenever take() has news.
  explicit Watcher(int event_fd) : event_fd_(event_fd) {}
  ~Watcher();
  Status start();

  // From any thread, and may wait for the file system. For a spill directory or one in it.
  void watch(const std::string& directory);

  struct Suspects {
    std::set<std::uint32_t> files;
    bool everything = false;  // The directories themselves too.
  };
  Suspects take();

 private:
  void run();
  void read_events(Suspects& into) const;

  const int event_fd_;
  os::Descriptor inotify_;
  os::Descriptor wake_;
  std::thread thread_;
  std::atomic<bool> polling_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_news_ = false;  // Spares take() the mutex.

  std::mutex mutex_;
  Suspects suspects_;
};

}  // namespace spillway::iouring
