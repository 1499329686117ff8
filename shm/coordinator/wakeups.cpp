#include "shm/coordinator/wakeups.hpp"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "iouring/device/quiet_thread.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::coordinator {
namespace {

constexpr std::chrono::milliseconds kFirstPause(1);
constexpr std::chrono::milliseconds kLongestPause(256);

}  // namespace

// The main loop arms the bell before it sleeps, not this thread, so workers ring at most once for
// each of its passes.
Status DoorbellRelay::start(int event_fd) {
  auto thread =
      iouring::start_quiet_thread("doorbell", [this, event_fd, seen = doorbell_.token()]() mutable {
        for (;;) {
          const std::uint32_t now = doorbell_.token();
          if (closing_) return;
          if (segment::Signal::notified_between(std::exchange(seen, now), now))
            ::eventfd_write(event_fd, 1);
          doorbell_.wait(now);
        }
      });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

DoorbellRelay::~DoorbellRelay() {
  if (!thread_.joinable()) return;
  closing_ = true;
  doorbell_.wake_all();
  thread_.join();
}

DeathWatch::DeathWatch(const segment::ShmFile& file)
    : inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (inotify_ &&
      ::inotify_add_watch(fd(), file.name().path().c_str(), IN_CLOSE_WRITE | IN_ATTRIB) >= 0) {
    return;
  }
  const int error = errno;
  inotify_ = {};
  spdlog::warn("{}", os::system_error(error, "cannot watch for dead workers",
                                      "polling instead; raise fs.inotify.max_user_instances")
                         .message());
}

void DeathWatch::read_events() {
  std::array<char, 4096> events{};
  while (::read(fd(), events.data(), events.size()) > 0) {
  }
  pause_ = {};
  next_look_ = segment::Clock::now();
}

// The kernel reports the close just before it drops the lock, so one look can be too early.
void DeathWatch::looked() {
  const bool is_steady = pause_ >= kLongestPause;
  pause_ = std::clamp<segment::Clock::duration>(pause_ * 4, kFirstPause, kLongestPause);
  next_look_ = is_steady && inotify_ ? std::nullopt : std::optional(segment::Clock::now() + pause_);
}

void DeathWatch::look_again_in(segment::Clock::duration pause) {
  if (!next_look_) next_look_ = segment::Clock::now() + pause;
}

}  // namespace spillway::coordinator
