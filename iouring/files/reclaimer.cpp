#include "iouring/files/reclaimer.hpp"

#include <fcntl.h>

#include <algorithm>
#include <tuple>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Neighbours tend to die together. Waiting turns many holes into one, or into a removal.
constexpr std::chrono::milliseconds kLinger{50};
// A hole can cost a request to the device, in which time repacking frees about this much.
constexpr std::uint64_t kSmallestWorthwhileHole = 128 * kKiB;

}  // namespace

bool Reclaimer::expedite() {
  files_.recall_put_off();
  if (files_.has_dead_space()) due_ = Clock::now();
  return !due_;
}

void Reclaimer::step() {
  if (!due_ && files_.has_dead_space()) due_ = Clock::now() + kLinger;
  if (!due_ || Clock::now() < *due_) return;
  if (batch_.empty()) take_batch();
  if (batch_.back().whole) {
    remove_next();
  } else {
    punch_next();
  }
  ++steps_;
  if (!batch_.empty()) return;
  due_ = files_.has_dead_space() ? std::optional(Clock::now() + kLinger) : std::nullopt;
}

void Reclaimer::finish() {
  take_batch();
  while (!batch_.empty() && batch_.back().whole) remove_next();
}

// Removals come first, as they free the most, and then each file's holes in order.
void Reclaimer::take_batch() {
  std::ranges::copy(files_.take_dead_space(), std::back_inserter(batch_));
  std::ranges::sort(batch_, std::greater(), [](const DeadSpace& dead) {
    return std::tuple(!dead.whole, dead.file, dead.begin);
  });
}

void Reclaimer::remove_next() {
  report(directories_.remove_file(batch_.back().file));
  files_.note_reclaimed(batch_.back(), SpillFiles::Outcome::kFreed);
  batch_.pop_back();
}

void Reclaimer::punch_next() {
  using Outcome = SpillFiles::Outcome;
  for (Outcome outcome = Outcome::kPutOff; outcome == Outcome::kPutOff && !batch_.empty();) {
    DeadSpace hole = batch_.back();
    auto last = std::next(batch_.rbegin());
    for (; last != batch_.rend() && last->file == hole.file && last->begin == hole.end; ++last) {
      hole.end = last->end;
      hole.urgent = hole.urgent || last->urgent;
    }
    if ((hole.urgent || hole.end - hole.begin >= kSmallestWorthwhileHole) &&
        !files_.is_being_removed(hole.file)) {
      const Status punched = punch(hole);
      report(punched);
      outcome = punched ? Outcome::kFreed : Outcome::kFailed;
    }
    for (auto count = last - batch_.rbegin(); count > 0; --count, batch_.pop_back())
      files_.note_reclaimed(batch_.back(), outcome);
  }
}

Status Reclaimer::punch(const DeadSpace& hole) const {
  const Result<os::Descriptor> fd = directories_.open_file(hole.file, O_WRONLY);
  if (!fd ||
      fallocate(fd->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(hole.begin), static_cast<off_t>(hole.end - hole.begin)) == 0) {
    return fd.status();
  }
  const int error = errno;
  return os::io_error(error, "cannot punch a hole in " + directories_.path_of(hole.file),
                      kFullVolumeRemedy);
}

void Reclaimer::report(const Status& outcome) {
  if (outcome.code() == Code::kIo && !std::exchange(warned_, true))
    warn_(outcome.message() + "; dead spill space is given back late");
}

}  // namespace spillway::iouring
