#pragma once

#include <cstdint>

namespace spillway::iouring {

inline constexpr std::uint32_t kSpillFormatVersion = 1;

}  // namespace spillway::iouring
