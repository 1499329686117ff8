#include "shm/os/memory_limit.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace spillway::os {
namespace {

// "No limit" is a word in version 2 and a huge number in version 1.
constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 60U;

struct CgroupVersion {
  const char* mount;
  std::vector<const char*> limit_files;
  const char* usage_file;
  std::string statistic_prefix;
};

std::uint64_t bytes_in_use(const std::string& directory, const CgroupVersion& version) {
  std::uint64_t used = 0;
  std::ifstream(directory + version.usage_file) >> used;
  std::ifstream statistics(directory + "memory.stat");
  std::uint64_t bytes = 0;
  for (std::string key; statistics >> key >> bytes;) {
    if (key == version.statistic_prefix + "active_file" ||
        key == version.statistic_prefix + "inactive_file") {
      used -= std::min(used, bytes);
    }
  }
  return used;
}

void tighten_along(std::filesystem::path group, const CgroupVersion& version,
                   std::optional<MemoryLimit>& tightest) {
  for (;; group = group.parent_path()) {
    const std::string directory = version.mount + group.string() + "/";
    std::uint64_t limit = kNoLimit;
    for (const char* file : version.limit_files) {
      if (std::uint64_t one = 0; std::ifstream(directory + file) >> one)
        limit = std::min(limit, one);
    }
    if (limit < kNoLimit) {
      const MemoryLimit own{limit, limit - std::min(limit, bytes_in_use(directory, version))};
      const MemoryLimit other = tightest.value_or(own);
      tightest = {std::min(own.limit, other.limit), std::min(own.spare, other.spare)};
    }
    if (!group.has_relative_path()) return;
  }
}

}  // namespace

std::optional<MemoryLimit> tightest_memory_limit() {
  std::optional<MemoryLimit> tightest;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (controllers.empty()) {
      tighten_along(group, {"/sys/fs/cgroup", {"memory.max", "memory.high"}, "memory.current", ""},
                    tightest);
    } else if (controllers == "memory") {
      tighten_along(
          group,
          {"/sys/fs/cgroup/memory", {"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_"},
          tightest);
    }
  }
  return tightest;
}

MemoryLimit machine_memory() {
  std::ifstream figures("/proc/meminfo");
  MemoryLimit memory{kNoLimit, kNoLimit};
  std::string name;
  for (std::uint64_t kib = 0; memory.spare == kNoLimit && figures >> name >> kib;) {
    if (name == "MemTotal:") memory.limit = kib * 1024;
    if (name == "MemAvailable:") memory.spare = kib * 1024;
    figures.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return memory;
}

}  // namespace spillway::os
