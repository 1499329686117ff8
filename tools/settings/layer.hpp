#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/settings/catalog.hpp"
#include "tools/settings/properties.hpp"
#include "tools/settings/settings.hpp"

namespace spillway::settings {

struct Assignment {
  std::string_view flag;  // The setting, or empty for a Spark key that has no flag.
  Apply apply;
  std::string text;
  std::string origin;  // For messages: "--memory", "$SPILLWAY_MEMORY" or "FILE:LINE: KEY".
};

// What one source says, in the order in which it applies.
using Layer = std::vector<Assignment>;

Layer flag_layer(const Flags& flags);
Layer environment_layer(const Environment& environment);
// Fails on a near miss of a key that we read, or a ${reference} that leads nowhere.
Result<Layer> file_layer(std::string_view file, std::span<const Property> properties,
                         const Environment& environment, std::vector<std::string>& warnings);

}  // namespace spillway::settings
