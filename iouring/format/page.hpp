#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace spillway::iouring {

// Space is charged, written and given back in pages of this size. Direct I/O may accept less,
// but ext4 runs a write alone if even one of its buffers is not aligned to the file system's block.
inline constexpr std::uint64_t kPage = 4096;
// The least that direct I/O may accept. Reads take no more than their volume demands.
inline constexpr std::uint64_t kSector = 512;

// For the buffers of direct I/O.
struct alignas(kPage) AlignedPage {
  std::array<std::byte, kPage> bytes;
};

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value - value % unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}
constexpr std::uint64_t minus_or_zero(std::uint64_t from, std::uint64_t amount) {
  return from > amount ? from - amount : 0;
}

}  // namespace spillway::iouring
