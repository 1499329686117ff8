#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spillway/status.hpp"

namespace spillway::store {

// A name of 1 to 255 bytes with its hash.
struct Name {
  explicit Name(std::string_view name);

  std::string_view text;
  std::uint32_t hash;
};

// `what` is "block" or "group". Fails with kInvalidArgument.
Status validate_name(std::string_view name, const char* what);
// "rdd_R" for "rdd_R_P", else empty.
std::string_view implied_group(std::string_view name);
// For messages and logs: in quotes, on one line, with control characters escaped.
std::string quote_name(std::string_view name);

}  // namespace spillway::store
