#include "iouring/files/watcher.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <array>
#include <cstring>

#include "iouring/device/quiet_thread.hpp"
#include "iouring/files/directories.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {

Watcher::~Watcher() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

Status Watcher::start() {
  wake_ = os::Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_) return os::io_error(errno, "cannot create an eventfd");
  inotify_ = os::Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  polling_ = !inotify_;
  auto thread = start_quiet_thread("spill-watch", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

// Our own writes would raise IN_MODIFY all the time, so a cut is heard of when its file is closed.
void Watcher::watch(const std::string& directory) {
  constexpr std::uint32_t kEvents =
      IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR | IN_DONT_FOLLOW;
  if (!inotify_ || inotify_add_watch(inotify_.get(), directory.c_str(), kEvents) >= 0) return;
  if ((errno == ENOSPC || errno == ENOMEM) && !polling_.exchange(true))
    eventfd_write(wake_.get(), 1);
}

Watcher::Suspects Watcher::take() {
  if (!has_news_) return {};
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  return std::exchange(suspects_, {});
}

void Watcher::run() {
  constexpr int kPollingMilliseconds = 1000;
  while (!stopping_) {
    std::array<pollfd, 2> sources{{{wake_.get(), POLLIN, 0}, {inotify_.get(), POLLIN, 0}}};
    Suspects heard;
    heard.everything =
        poll(sources.data(), sources.size(), polling_ ? kPollingMilliseconds : -1) == 0;
    if (eventfd_t ignored = 0; sources[0].revents != 0) eventfd_read(wake_.get(), &ignored);
    if (sources[1].revents != 0) read_events(heard);
    if (heard.files.empty() && !heard.everything) continue;
    const std::lock_guard lock(mutex_);
    suspects_.files.merge(heard.files);
    suspects_.everything = suspects_.everything || heard.everything;
    has_news_ = true;
    eventfd_write(event_fd_, 1);
  }
}

void Watcher::read_events(Suspects& into) const {
  std::array<char, 4096> buffer{};
  const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
  inotify_event event{};
  for (const char* at = buffer.data(); at < buffer.data() + std::max<ssize_t>(size, 0);
       at += sizeof event + event.len) {
    std::memcpy(&event, at, sizeof event);
    const std::string_view name = event.len == 0 ? "" : at + sizeof event;
    if (const std::uint32_t file = file_id(name); file != 0) into.files.insert(file);
    const bool went = (event.mask & (IN_DELETE | IN_MOVED_FROM)) != 0;
    if ((event.mask & IN_Q_OVERFLOW) != 0 ||
        (went && (name == "fence" || name == "owner" || is_sub_directory_name(name)))) {
      into.everything = true;
    }
  }
}

}  // namespace spillway::iouring
