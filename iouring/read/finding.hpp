#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "iouring/read/frames.hpp"

namespace spillway::iouring {

struct SpillDirectories {
  std::vector<std::string> paths;
  std::uint32_t sub_directories = 0;
  // The device and inode that the first must have, if its path does not identify it.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> first_is;
};

// Opens a spill file by its path, following no symbolic link below its directory. Fails with
// kCorrupt if it is in none, and with kIo if it may be in one that this process cannot see.
Result<SpillFile> open_spill_file(const SpillDirectories& directories, std::uint32_t file,
                                  bool direct);

}  // namespace spillway::iouring
