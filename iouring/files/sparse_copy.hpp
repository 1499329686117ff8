#pragma once

#include <cstdint>

#include "spillway/status.hpp"

namespace spillway::iouring {

// Copies the next data from `offset` on, and returns where it ends. 0 if there is no more.
Result<std::uint64_t> copy_stretch(int from, int to, std::uint64_t offset);

}  // namespace spillway::iouring
