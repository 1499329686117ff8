#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace spillway::tools {

using Json = nlohmann::ordered_json;

// On one line unless `indent` is given. Paths need not be UTF-8, so bad bytes are replaced.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace spillway::tools
