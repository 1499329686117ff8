#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>

namespace spillway {

// Sizes are counts of bytes everywhere.
inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

using Timeout = std::chrono::milliseconds;
inline constexpr Timeout kDefaultTimeout = std::chrono::seconds(30);
inline constexpr Timeout kForever = Timeout::max();

// For people: "512 B", "64.0 MiB".
inline std::string format_size(std::uint64_t bytes) {
  if (bytes < kKiB) return std::to_string(bytes) + " B";
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double scaled = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; scaled >= 1023.95; ++unit) scaled /= 1024;
  const auto tenths = static_cast<std::uint64_t>(scaled * 20 + 1) / 2;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + kUnits[unit];
}

}  // namespace spillway
