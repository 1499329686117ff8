#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "shm/os/descriptor.hpp"
#include "shm/segment/segment.hpp"
#include "shm/segment/sync/deadline.hpp"

namespace spillway::coordinator {

// Makes the segment's doorbell, a futex, something that poll() can wait for.
class DoorbellRelay {
 public:
  explicit DoorbellRelay(segment::Signal& doorbell) : doorbell_(doorbell) {}
  DoorbellRelay(const DoorbellRelay&) = delete;
  DoorbellRelay& operator=(const DoorbellRelay&) = delete;
  ~DoorbellRelay();
  Status start(int event_fd);

 private:
  segment::Signal& doorbell_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

// Says when to look for dead workers, without polling: a slot's lock goes when a descriptor of the
// segment is closed for the last time, and inotify reports that. So it does the file's deletion.
class DeathWatch {
 public:
  explicit DeathWatch(const segment::ShmFile& file);

  int fd() const { return inotify_.get(); }  // Negative where inotify is refused.
  void read_events();
  std::optional<segment::Clock::time_point> due() const { return next_look_; }
  void looked();
  void look_again_in(segment::Clock::duration pause);

 private:
  os::Descriptor inotify_;
  segment::Clock::duration pause_{};
  std::optional<segment::Clock::time_point> next_look_ = segment::Clock::now();
};

}  // namespace spillway::coordinator
