#pragma once

#include <cstdint>

namespace spillway::segment {

// Raise it with any change to the shape or meaning of the segment past its preamble.
inline constexpr std::uint32_t kLayoutVersion = 3;

// `spillway serve` upgrades those.
constexpr bool is_earlier_layout(std::uint32_t version) {
  return version >= 1 && version < kLayoutVersion;
}

}  // namespace spillway::segment
