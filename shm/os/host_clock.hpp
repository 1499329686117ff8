#pragma once

#include <chrono>

namespace spillway::os {

// How far this process's monotonic clock is ahead of the host's, which is the one that processes in
// different time namespaces can share. It makes a system call only when that may have changed.
std::chrono::nanoseconds monotonic_offset();

}  // namespace spillway::os
