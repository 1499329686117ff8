#pragma once

#include <cstdint>

namespace spillway::iouring {

inline constexpr std::uint32_t kSpillFormatVersion = 2;
// Its records differ only in that number.
inline constexpr std::uint32_t kOldestSpillFormatVersion = 1;

}  // namespace spillway::iouring
