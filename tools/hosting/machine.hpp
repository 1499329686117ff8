#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "spillway/status.hpp"

// What this machine offers a store. Nothing here leaves a trace.
namespace spillway::tools {

struct SpillVolume {
  std::string directory;
  bool writable = false;
  bool in_memory = false;  // tmpfs or ramfs.
  std::uint64_t free_bytes = 0;
  Status direct_io;
};

// A directory that does not exist yet is judged by the one it would be made in.
SpillVolume inspect_spill_volume(const std::string& directory);

}  // namespace spillway::tools
