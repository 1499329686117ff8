#pragma once

#include <cstdint>
#include <string>

#include "spillway/status.hpp"

namespace spillway::iouring {

// Switches `fd`, a file in `directory`, to direct I/O and returns the alignment that this needs, or
// says why whole pages cannot use it. Writes nothing, so it works on a full volume.
Result<std::uint64_t> check_direct_io(int fd, const std::string& directory);

}  // namespace spillway::iouring
