#pragma once

#include <cstdint>
#include <string_view>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

// Values as people type them. All fail with kInvalidArgument, quoting the text and giving the fix.
namespace spillway::settings {

// "64m", "1.5g", "512MiB", "2 GB": all units are powers of 1024. A bare number is bytes.
Result<std::uint64_t> parse_size(std::string_view text);
Result<std::uint64_t> parse_count(std::string_view text, std::uint64_t least = 0,
                                  std::uint64_t most = UINT64_MAX);
Result<double> parse_number(std::string_view text);
Result<bool> parse_switch(std::string_view text);
// "500ms", "1.5s", "2m", "1h", "7d" or "forever". A bare number is seconds.
Result<Timeout> parse_duration(std::string_view text);

}  // namespace spillway::settings
