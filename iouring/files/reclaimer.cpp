#include "iouring/files/reclaimer.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <tuple>

#include "iouring/device/quiet_thread.hpp"
#include "shm/os/system_error.hpp"
#include "spillway/units.hpp"

namespace spillway::iouring {
namespace {

// Neighbours tend to die together. Waiting turns many holes into one, or into an unlink.
constexpr std::chrono::milliseconds kLinger{50};

// Where each hole waits for the device to discard it, repacking frees this much in the same time.
std::uint64_t smallest_worthwhile_hole(std::chrono::nanoseconds hole_time) {
  constexpr std::uint64_t kNanosecondsPerByte = 8;
  return std::clamp(static_cast<std::uint64_t>(hole_time.count()) / kNanosecondsPerByte, 32 * kKiB,
                    kMiB);
}

// Writes stop at 95%, and with them repacking.
bool has_room_to_repack(int fd) {
  struct statvfs volume{};
  return fstatvfs(fd, &volume) != 0 || volume.f_bavail >= volume.f_blocks / 10;
}

}  // namespace

Reclaimer::~Reclaimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

Status Reclaimer::start() {
  auto thread = start_quiet_thread("spill-reclaim", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

void Reclaimer::punch(std::uint32_t file, std::uint64_t begin, std::uint64_t end,
                      std::uint64_t charged) {
  give({file, begin, end, charged, false});
}

void Reclaimer::remove(std::uint32_t file) { give({file, 0, 0, 0, true}); }

void Reclaimer::give(const Chore& chore) {
  ++given_;
  const std::lock_guard lock(mutex_);
  chores_.push_back(chore);
  if (chores_.size() == 1) wake_.notify_one();
}

std::vector<Reclaimer::Outcome> Reclaimer::collect() {
  if (collected_ == given_) return {};
  const std::lock_guard lock(mutex_);
  collected_ = finished_;
  return std::exchange(outcomes_, {});
}

bool Reclaimer::expedite(std::uint64_t ticket) {
  if (collected_ >= ticket) return true;
  const std::lock_guard lock(mutex_);
  expedited_ = !chores_.empty();
  wake_.notify_one();
  return false;
}

bool Reclaimer::stopping() {
  const std::lock_guard lock(mutex_);
  return stopping_;
}

std::vector<Reclaimer::Chore> Reclaimer::next_batch() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopping_ || !chores_.empty(); });
  wake_.wait_for(lock, hurried_ ? kLinger / 10 : kLinger,
                 [this] { return stopping_ || expedited_; });
  expedited_ = false;
  return std::exchange(chores_, {});
}

void Reclaimer::run() {
  for (auto batch = next_batch(); !batch.empty(); batch = next_batch()) {
    std::sort(batch.begin(), batch.end(), [](const Chore& a, const Chore& b) {
      return std::tie(a.file, a.remove, a.begin) < std::tie(b.file, b.remove, b.begin);
    });
    std::vector<Outcome> outcomes;
    for (auto first = batch.begin(); first != batch.end();) {
      const auto last = std::find_if(first, batch.end(),
                                     [&](const Chore& chore) { return chore.file != first->file; });
      outcomes.push_back(reclaim({first, last}));
      first = last;
    }
    const std::lock_guard lock(mutex_);
    outcomes_.insert(outcomes_.end(), outcomes.begin(), outcomes.end());
    finished_ += batch.size();
    eventfd_write(event_fd_, 1);
  }
}

Reclaimer::Outcome Reclaimer::reclaim(std::span<const Chore> of_one_file) {
  const std::uint32_t file = of_one_file.front().file;
  if (of_one_file.back().remove) return {file, 0, true, directories_.remove_file(file)};

  const auto fd = directories_.open_file(file, O_WRONLY);
  Outcome outcome{file, 0, false, fd.status()};
  const bool may_skip = hurried_ && fd && has_room_to_repack(fd->get());
  for (std::size_t i = 0; i < of_one_file.size() && outcome.status.ok() && !stopping();) {
    const std::size_t first = i;
    Chore hole = of_one_file[i];
    for (++i; i < of_one_file.size() && of_one_file[i].begin == hole.end; ++i) {
      hole.end = of_one_file[i].end;
      hole.charged += of_one_file[i].charged;
    }
    if (may_skip && hurried_ &&
        hole.end - hole.begin < smallest_worthwhile_hole(hole_time_) * (i - first))
      continue;
    const auto started = std::chrono::steady_clock::now();
    if (fallocate(fd->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(hole.begin), static_cast<off_t>(hole.end - hole.begin)) == 0) {
      outcome.freed += hole.charged;
      if (hole.end - hole.begin <= kMiB)
        hole_time_ += (std::chrono::steady_clock::now() - started - hole_time_) / 16;
    } else {
      const int error = errno;
      outcome.status = os::io_error(error, "cannot punch a hole in " + directories_.path_of(file),
                                    kFullVolumeRemedy);
    }
  }
  for (const Chore& hole : of_one_file) outcome.unfreed += hole.charged;
  outcome.unfreed -= outcome.freed;
  return outcome;
}

}  // namespace spillway::iouring
