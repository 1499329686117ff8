#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"

namespace spillway::settings {

struct Property {
  std::string key;
  std::string value;
  std::size_t line = 0;  // Where it starts, counting from 1.
};

// Reads a Java properties file, such as spark-defaults.conf, in UTF-8 or UTF-16 with any line
// ending. Values are trimmed and duplicates kept. Fails only if the bytes are not text.
Result<std::vector<Property>> parse_properties(std::string_view bytes);

}  // namespace spillway::settings
