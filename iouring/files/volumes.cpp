#include "iouring/files/volumes.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <set>

namespace spillway::iouring {
namespace {

constexpr std::chrono::milliseconds kMeasuringInterval{100};

std::uint64_t minus_or_zero(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

// What can be written before df shows 95%, or how far it is past that.
struct VolumeRoom {
  std::uint64_t left;
  std::uint64_t overrun;
};

// Nothing if the volume does not tell its size.
std::optional<VolumeRoom> room_on_volume(int fd) {
  struct statvfs volume{};
  if (fstatvfs(fd, &volume) != 0 || volume.f_blocks == 0) return std::nullopt;
  const std::uint64_t usable = volume.f_blocks - volume.f_bfree + volume.f_bavail;
  return VolumeRoom{minus_or_zero(volume.f_bavail, usable / 20) * volume.f_frsize,
                    minus_or_zero(usable / 20, volume.f_bavail) * volume.f_frsize};
}

}  // namespace

std::vector<std::size_t> Volumes::in_order_of_preference() const {
  std::vector<std::size_t> order;
  for (const bool aside : {false, true}) {
    for (std::size_t i = 0; i < aside_.size(); ++i) {
      const std::size_t directory = (turn_ + i) % aside_.size();
      if (aside_[directory] == aside) order.push_back(directory);
    }
  }
  return order;
}

void Volumes::measure(std::uint64_t unwritten) {
  latest_ = {.room = {},
             .ever_written = minus_or_zero(files_.bytes_ever_charged(), unwritten),
             .used = minus_or_zero(files_.used_bytes(), unwritten)};
  std::set<dev_t> seen;
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    const Directories::Root root = directories_.root(directory);
    const std::optional<VolumeRoom> volume = room_on_volume(root->get());
    const auto room =
        latest_.room.emplace_back(volume ? std::optional(volume->left) : std::nullopt);
    latest_.least_overrun = std::min(latest_.least_overrun, volume ? volume->overrun : 0);
    if (struct stat found{}; fstat(root->get(), &found) == 0 && seen.insert(found.st_dev).second)
      latest_.total_room += room.value_or(0);
  }
  if (limit_ == 0) next_measurement_ = std::chrono::steady_clock::now() + kMeasuringInterval;
}

// Other programs change the room too.
void Volumes::measure_now_and_then(std::uint64_t unwritten) {
  if (std::chrono::steady_clock::now() >= next_measurement_) measure(unwritten);
}

std::uint64_t Volumes::room(std::size_t directory, std::uint64_t overdraft) const {
  constexpr std::uint64_t kAmple = UINT64_MAX / 2;
  if (limit_ != 0) return minus_or_zero(std::min(limit_, kAmple) + overdraft, files_.used_bytes());
  return minus_or_zero(latest_.room[directory].value_or(kAmple) + overdraft,
                       files_.bytes_ever_charged() - latest_.ever_written);
}

Status Volumes::no_room(std::size_t directory, std::uint64_t needed) const {
  const std::string cause = "no room to spill " + format_size(needed) + ": spill files take " +
                            format_size(files_.used_bytes());
  if (limit_ != 0) {
    return {Code::kNoSpace,
            cause + " of " + format_size(limit_) + "; remove blocks or raise --spill-limit"};
  }
  return {Code::kNoSpace, cause + " and the volume of " + directories_.root_path(directory) +
                              " would be over 95% full; free space there, remove blocks, add a "
                              "--spill-dir or set --spill-limit"};
}

std::uint64_t Volumes::limit_bytes() const {
  return limit_ != 0 ? limit_
                     : minus_or_zero(latest_.used + latest_.total_room, latest_.least_overrun);
}

void Volumes::set_aside(std::size_t directory, const Status& cause) {
  if (aside_[directory]) return;
  aside_[directory] = true;
  if (count_aside() < aside_.size()) {
    warn_("spill directory " + directories_.root_path(directory) +
          " is set aside while others work: " + cause.message());
  }
}

std::uint64_t Volumes::count_aside() const {
  return static_cast<std::uint64_t>(std::count(aside_.begin(), aside_.end(), true));
}

}  // namespace spillway::iouring
