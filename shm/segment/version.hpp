#pragma once

#include <cstdint>

namespace spillway::segment {

// Raise it with any change to the shape or meaning of the segment past its preamble.
inline constexpr std::uint32_t kLayoutVersion = 2;

}  // namespace spillway::segment
