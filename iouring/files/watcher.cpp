#include "iouring/files/watcher.hpp"

#include <sys/inotify.h>

#include <array>
#include <cstring>
#include <thread>

namespace spillway::iouring {
namespace {

constexpr std::chrono::seconds kPollingInterval{1};
// Lets whoever is deleting the files finish, before any is made again.
constexpr std::chrono::milliseconds kPauseAfterLoss{100};

}  // namespace

void Watcher::start() {
  inotify_ = os::Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify_) next_look_ = Clock::now() + kPollingInterval;
  losses_seen_ = files_.lost_files();
}

// Our own writes would raise IN_MODIFY all the time, so a cut is heard of when its file is closed.
void Watcher::watch(const std::string& directory) {
  constexpr std::uint32_t kEvents =
      IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR | IN_DONT_FOLLOW;
  if (!inotify_ || inotify_add_watch(inotify_.get(), directory.c_str(), kEvents) >= 0) return;
  if ((errno == ENOSPC || errno == ENOMEM) && !next_look_) next_look_ = Clock::now();
}

bool Watcher::look(bool readable) {
  // One loss suggests others, and on NFS inotify does not hear of other hosts' doings.
  const bool harmed = (readable && read_events()) || losses_seen_ != files_.lost_files();
  if (!harmed && !(next_look_ && Clock::now() >= *next_look_)) return false;
  if (harmed) std::this_thread::sleep_for(kPauseAfterLoss);
  for (const std::uint32_t file : files_.ids()) check(file);
  losses_seen_ = files_.lost_files();
  if (next_look_) next_look_ = Clock::now() + kPollingInterval;
  return true;
}

void Watcher::check(std::uint32_t file) {
  const std::optional<std::uint64_t> written = files_.written_length(file);
  if (!written) return;
  const Result<std::uint64_t> size = directories_.size_of(file);
  if (size ? *size < *written : size.code() == Code::kCorrupt) files_.note_lost(file);
}

bool Watcher::read_events() {
  std::array<char, 4096> buffer{};
  const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
  inotify_event event{};
  bool harmed = false;
  for (const char* at = buffer.data(); at < buffer.data() + std::max<ssize_t>(size, 0);
       at += sizeof event + event.len) {
    std::memcpy(&event, at, sizeof event);
    const std::string_view name = event.len == 0 ? "" : at + sizeof event;
    check(file_id(name));
    const bool went = (event.mask & (IN_DELETE | IN_MOVED_FROM)) != 0;
    harmed = harmed || (event.mask & IN_Q_OVERFLOW) != 0 ||
             (went && (name == "fence" || name == "owner" || is_sub_directory_name(name)));
  }
  return harmed;
}

}  // namespace spillway::iouring
