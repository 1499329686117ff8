#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shm/coordinator/config.hpp"
#include "spillway/status.hpp"
#include "tools/settings/properties.hpp"

namespace spillway::settings {

struct FlagInfo {
  std::string_view name;        // "--on-heap".
  std::string_view value_name;  // Empty for a switch.
  std::string_view help;
  bool about_disk = false;
};

// All store flags, --conf among them.
std::vector<FlagInfo> store_flags();

// The values given for each flag, in order.
using Flags = std::map<std::string, std::vector<std::string>, std::less<>>;
using Environment = std::function<std::optional<std::string>(const std::string& variable)>;

struct Settings {
  coordinator::StoreConfig config;
  std::vector<std::string> warnings;
};

// Flags beat SPILLWAY_* variables, which beat the file that --conf or $SPILLWAY_CONF names.
// Fails with kInvalidArgument, saying where the bad value came from.
Result<Settings> resolve(const Flags& flags, const Environment& environment);
// The same with the file's text at hand; `conf_name` is for messages.
Result<Settings> resolve(const Flags& flags, const Environment& environment,
                         std::string_view conf_name, std::string_view conf_text);

// The sizes that Spark would take from these keys, with its defaults and not ours.
Result<alloc::MemorySettings> spark_memory(std::string_view source,
                                           std::span<const Property> properties);

}  // namespace spillway::settings
