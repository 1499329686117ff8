#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "spillway/report.hpp"

// Whether more memory would help. The sentences may quote users' text.
namespace spillway::figures {

enum class Verdict : std::uint8_t {
  kUnknown,
  kMoreWouldHelp,
  kEnough,
  kStaleGroup,
  kAbsentNames,
  kDiskOnly,
  kUnpromoted,
  kWarmingUp,
};
// Public, in the JSON and the metrics.
inline constexpr std::array<std::string_view, 8> kVerdictNames{
    "unknown",      "more_would_help", "enough",     "stale_group",
    "absent_names", "disk_only",       "unpromoted", "warming_up"};

Verdict verdict_on_memory(const StoreReport& report);
// One sentence.
std::string advice_on_memory(const StoreReport& report);

// Empty unless blocks that are read in rounds push each other out, which a group would stop.
std::string advice_on_groups(const StoreReport& report);

// A command that makes a pool so large, or what would let it grow by itself.
std::string way_to_enlarge(const StoreReport& report, Pool pool, std::uint64_t bytes);

}  // namespace spillway::figures
