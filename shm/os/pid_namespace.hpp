#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace spillway::os {

// Two processes mean the same by a pid if this is equal. `link` is a /proc/PID/ns/pid; 0 if that
// cannot be read.
inline std::uint64_t pid_namespace_of(const char* link) {
  struct stat status{};
  return ::stat(link, &status) == 0 ? status.st_ino : 0;
}

inline std::uint64_t own_pid_namespace() { return pid_namespace_of("/proc/self/ns/pid"); }

}  // namespace spillway::os
