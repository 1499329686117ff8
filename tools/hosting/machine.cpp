#include "tools/hosting/machine.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "alloc/sizing.hpp"
#include "iouring/spill_store.hpp"

namespace spillway::tools {
namespace {

void tighten_along(std::filesystem::path group, const std::string& mount, const char* file,
                   std::optional<std::uint64_t>& tightest) {
  for (;; group = group.parent_path()) {
    std::uint64_t limit = 0;
    // "No limit" is a word in version 2 and a huge number in version 1.
    if (std::ifstream(mount + group.string() + "/" + file) >> limit &&
        limit < tightest.value_or(alloc::kMaxSize)) {
      tightest = limit;
    }
    if (!group.has_relative_path()) return;
  }
}

}  // namespace

std::optional<std::uint64_t> cgroup_memory_limit() {
  std::optional<std::uint64_t> tightest;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (controllers.empty()) {
      tighten_along(group, "/sys/fs/cgroup", "memory.max", tightest);
    } else if (controllers == "memory") {
      tighten_along(group, "/sys/fs/cgroup/memory", "memory.limit_in_bytes", tightest);
    }
  }
  return tightest;
}

SpillVolume inspect_spill_volume(const std::string& directory) {
  std::filesystem::path existing = directory;
  std::error_code unknown;
  while (!exists(existing, unknown) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  struct statfs volume{};
  statfs(existing.c_str(), &volume);
  return {.directory = directory,
          .writable = is_directory(existing, unknown) && access(existing.c_str(), W_OK | X_OK) == 0,
          .in_memory = volume.f_type == TMPFS_MAGIC || volume.f_type == RAMFS_MAGIC,
          .free_bytes = volume.f_bavail * static_cast<std::uint64_t>(volume.f_frsize),
          .direct_io = iouring::probe_direct_io(existing)};
}

}  // namespace spillway::tools
