#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "spillway/options.hpp"

namespace spillway::report {

// Python's tags are eight letters. Others, as those of C++ types, are only numbers.
inline std::string type_text(TypeTag type) {
  if (type == kRawBytes) return "raw";
  std::string letters;
  for (int shift = 56; shift >= 0; shift -= 8) letters += static_cast<char>(type >> shift);
  if (letters == "NUMPYNPY") return "numpy";
  if (letters == "ARROWIPC" || letters == "ARROWBAT") return "arrow";
  if (letters == "PYPICKLE") return "pickle";
  const auto is_plain = [](char c) { return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); };
  return std::ranges::all_of(letters, is_plain) ? letters : fmt::format("{:#x}", type);
}

}  // namespace spillway::report
