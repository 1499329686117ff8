#include "iouring/files/volumes.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <optional>
#include <set>

#include "iouring/format/page.hpp"

namespace spillway::iouring {
namespace {

constexpr std::chrono::milliseconds kMeasuringInterval{100};
constexpr std::uint64_t kAmple = UINT64_MAX / 4;
// The reserve's file changes by this much, and no pack is closed with less.
constexpr std::uint64_t kStep = 64 * kKiB;

// What can be written before df shows 95%, or how far it is past that.
struct VolumeRoom {
  std::uint64_t left;
  std::uint64_t overrun;
  std::uint64_t free;
};

// Nothing if the volume does not tell its size.
std::optional<VolumeRoom> room_on_volume(int fd) {
  struct statvfs volume{};
  if (fstatvfs(fd, &volume) != 0 || volume.f_blocks == 0) return std::nullopt;
  const std::uint64_t usable = volume.f_blocks - volume.f_bfree + volume.f_bavail;
  return VolumeRoom{minus_or_zero(volume.f_bavail, usable / 20) * volume.f_frsize,
                    minus_or_zero(usable / 20, volume.f_bavail) * volume.f_frsize,
                    volume.f_bavail * volume.f_frsize};
}

}  // namespace

std::vector<std::size_t> Volumes::in_order_of_preference() const {
  std::vector<std::size_t> order;
  for (const bool aside : {false, true}) {
    for (std::size_t i = 0; i < aside_.size(); ++i) {
      const std::size_t directory = (first_ + i) % aside_.size();
      if (aside_[directory] == aside) order.push_back(directory);
    }
  }
  return order;
}

void Volumes::measure(std::uint64_t unwritten) {
  latest_ = {.room = {},
             .free = {},
             .reserve = directories_.reserve_size(),
             .ever_written = minus_or_zero(files_.bytes_ever_charged(), unwritten),
             .used = minus_or_zero(files_.used_bytes(), unwritten)};
  std::set<dev_t> seen;
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    const Directories::Root root = directories_.root(directory);
    const std::optional<VolumeRoom> volume = room_on_volume(root->get());
    latest_.room.push_back(volume ? volume->left : kAmple);
    latest_.free.push_back(volume ? volume->free : kAmple);
    latest_.least_overrun = std::min(latest_.least_overrun, volume ? volume->overrun : 0);
    if (struct stat found{}; fstat(root->get(), &found) == 0 && seen.insert(found.st_dev).second)
      latest_.total_room += volume ? volume->left : 0;
  }
  next_measurement_ = std::chrono::steady_clock::now() + kMeasuringInterval;
}

void Volumes::tend(std::uint64_t unwritten) {
  const std::uint64_t moving = files_.bytes_being_repacked();
  std::uint64_t wanted = round_down(files_.reserve_bytes(), kStep);
  const std::array reasons{wanted, moving, files_.removals()};
  // Other programs change the room too.
  if (std::exchange(tended_for_, reasons) == reasons &&
      std::chrono::steady_clock::now() < next_measurement_) {
    return;
  }
  measure(unwritten);
  wanted = std::min(wanted, minus_or_zero(room_under_limit(), moving));
  // Twice, as a round also needs directories, padding and the catalog's records.
  if (moving != 0)
    wanted = std::min(wanted, minus_or_zero(latest_.free.front() + latest_.reserve, 2 * moving));
  wanted = round_down(wanted, kStep);
  if (wanted == round_down(latest_.reserve, kStep) && (wanted != 0 || latest_.reserve == 0)) return;
  directories_.resize_reserve(wanted);
  measure(unwritten);
}

bool Volumes::owes_reserve() const {
  const std::uint64_t wanted = round_down(files_.reserve_bytes(), kStep);
  return latest_.reserve < wanted && latest_.free.front() < wanted;
}

std::uint64_t Volumes::less_new_writes(std::uint64_t measured) const {
  return minus_or_zero(measured, files_.bytes_ever_charged() - latest_.ever_written);
}

std::uint64_t Volumes::room_under_limit() const {
  return limit_ == 0 ? kAmple : minus_or_zero(std::min(limit_, kAmple), files_.used_bytes());
}

std::uint64_t Volumes::room(std::size_t directory) const {
  const std::uint64_t moving = files_.bytes_being_repacked();
  if (limit_ == 0) return minus_or_zero(less_new_writes(latest_.room[directory]), moving);
  const std::uint64_t room =
      minus_or_zero(room_under_limit(), std::max(files_.reserve_bytes(), moving));
  // A limit lets us fill the volume, but not with what the reserve has given up for a round.
  if (moving == 0) return room;
  return std::min(room, minus_or_zero(less_new_writes(latest_.free[directory]), 2 * moving));
}

SpillFiles::Room Volumes::room_to_repack(std::uint64_t promised) const {
  const std::uint64_t free =
      minus_or_zero(less_new_writes(std::ranges::max(latest_.free)), promised);
  const std::uint64_t under_limit = minus_or_zero(room_under_limit(), promised);
  const std::uint64_t reserve = std::min(files_.reserve_bytes(), under_limit);
  // Half, as other writes go on until the round begins.
  const std::uint64_t usual = std::min(free / 2 + latest_.reserve, (under_limit + reserve) / 2);
  // A round that fails halfway would use up the reserve. With none, there is nothing to lose.
  return {usual, latest_.reserve == 0 ? kAmple : free + latest_.reserve};
}

std::uint64_t Volumes::largest_pack() const {
  const std::uint64_t most = files_.used_bytes() + std::ranges::max(latest_.free);
  return std::max(std::min(most, limit_ == 0 ? kAmple : limit_) / 64, kStep);
}

Status Volumes::no_room(std::size_t directory, std::uint64_t needed) const {
  const std::string cause = "no room to spill " + format_size(needed) + ": spill files take " +
                            format_size(files_.used_bytes());
  if (limit_ != 0) {
    const std::uint64_t reserve = files_.reserve_bytes();
    return {Code::kNoSpace,
            cause + " of " + format_size(limit_) +
                (reserve == 0 ? "" : ", and " + format_size(reserve) + " is kept for repacking") +
                "; remove blocks or raise --spill-limit"};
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
