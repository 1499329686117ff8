#include "shm/os/mounts.hpp"

#include <mntent.h>

#include <array>
#include <climits>
#include <cstdio>
#include <string_view>

namespace spillway::os {

bool is_kept_in_memory(const std::string& path) {
  std::FILE* mounts = ::setmntent("/proc/self/mounts", "re");
  if (mounts == nullptr) return false;
  bool in_memory = false;
  std::size_t longest = 0;
  mntent mount{};
  std::array<char, std::size_t{2} * PATH_MAX> text{};
  while (::getmntent_r(mounts, &mount, text.data(), static_cast<int>(text.size())) != nullptr) {
    const std::string point = mount.mnt_dir;
    if (point.size() < longest || (point != "/" && !(path + "/").starts_with(point + "/")))
      continue;
    longest = point.size();
    const std::string_view type = mount.mnt_type;
    in_memory = type == "tmpfs" || type == "ramfs" || type == "devtmpfs";
  }
  ::endmntent(mounts);
  return in_memory;
}

}  // namespace spillway::os
