#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>
#include <utility>

#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"

namespace spillway::iouring {

// Space is charged, written and given back in pages of this size. Direct I/O may accept less,
// but ext4 runs a write alone if even one of its buffers is not aligned to the file system's block.
inline constexpr std::uint64_t kPage = 4096;

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}

using os::Descriptor;

inline std::string describe_errno(int error) { return std::generic_category().message(error); }

// "cannot ACTION PATH: reason", as kNoSpace if the volume is full and otherwise as kIo.
inline Status disk_error(int error, const char* action, const std::string& path) {
  const std::string cause =
      std::string("cannot ") + action + " " + path + ": " + describe_errno(error);
  if (error != ENOSPC && error != EDQUOT) return {Code::kIo, cause};
  return {Code::kNoSpace, cause + "; free space there, remove blocks or add a --spill-dir"};
}

}  // namespace spillway::iouring
