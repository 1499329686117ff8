#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "spillway/status.hpp"

namespace spillway::settings {

// Also takes off no-break spaces, which come with text pasted from a web page.
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// In quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);
// The name that `text` is within two typing mistakes of, case and separators aside.
std::optional<std::string> likely_meant(std::string_view text, std::span<const std::string> names);

inline Status invalid(std::string message) { return {Code::kInvalidArgument, std::move(message)}; }

template <typename Value, typename Target>
Status assign(const Result<Value>& parsed, Target& target) {
  if (parsed) target = *parsed;
  return parsed.status();
}

}  // namespace spillway::settings
