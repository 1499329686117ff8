#include "iouring/files/volumes.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <set>

namespace spillway::iouring {
namespace {

std::uint64_t minus_or_zero(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

// What can be written before df shows 95%. Nothing if the volume does not tell its size.
std::optional<std::uint64_t> room_on_volume(int fd) {
  struct statvfs volume{};
  if (fstatvfs(fd, &volume) != 0 || volume.f_blocks == 0) return std::nullopt;
  const std::uint64_t usable = volume.f_blocks - volume.f_bfree + volume.f_bavail;
  return minus_or_zero(volume.f_bavail, usable / 20) * volume.f_frsize;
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

std::uint64_t Volumes::room(std::size_t directory, std::uint64_t unwritten) const {
  if (limit_ != 0) return minus_or_zero(limit_, files_.used_bytes());
  return minus_or_zero(room_on_volume(directories_.root_fd(directory)).value_or(UINT64_MAX),
                       unwritten);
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
  if (limit_ != 0) return limit_;
  std::uint64_t total = files_.used_bytes();
  std::set<dev_t> seen;
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    const int fd = directories_.root_fd(directory);
    if (struct stat root{}; fstat(fd, &root) == 0 && seen.insert(root.st_dev).second) {
      total += room_on_volume(fd).value_or(0);
    }
  }
  return total;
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
