#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

// Figures in words, for every view of a report.
namespace spillway::figures {

// " 3 min ago", or nothing if the age is not known.
inline std::string ago(std::optional<std::uint64_t> seconds) {
  if (!seconds) return {};
  constexpr std::array<std::pair<std::uint64_t, const char*>, 3> kUnits{
      {{86400, "d"}, {3600, "h"}, {60, "min"}}};
  for (const auto& [scale, unit] : kUnits) {
    if (*seconds >= 2 * scale) return fmt::format(" {} {} ago", *seconds / scale, unit);
  }
  return fmt::format(" {} s ago", *seconds);
}

// Rounded down, so that 100% means all.
inline std::string percent(double fraction) {
  return fmt::format("{}%", static_cast<int>(100 * fraction + 1e-9));
}
// Of an estimate.
inline std::string rough_percent(double fraction) { return percent(fraction + 0.005); }

}  // namespace spillway::figures
