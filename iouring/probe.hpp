#pragma once

#include <string>

#include "spillway/status.hpp"

namespace spillway::iouring {

// Switches `fd`, a file in `directory`, to direct I/O or says why whole pages cannot use it.
// Writes nothing, so it works on a full volume.
Status check_direct_io(int fd, const std::string& directory);

}  // namespace spillway::iouring
