#pragma once

#include <cstdint>
#include <string>

#include "spillway/status.hpp"

namespace spillway::iouring {

inline constexpr std::uint64_t kSector = 512;

// Switches `fd`, a file in `directory`, to direct I/O and returns the alignment that this needs.
// Writes nothing, so it works on a full volume.
Result<std::uint64_t> enable_direct_io(int fd, const std::string& directory);

}  // namespace spillway::iouring
