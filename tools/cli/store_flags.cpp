#include "tools/cli/store_flags.hpp"

#include <cstdlib>
#include <filesystem>

#include "tools/terminal/output.hpp"

namespace spillway::tools {

void StoreFlags::add(const settings::FlagInfo& flag, Command& command) {
  const std::string name(flag.name);
  command.option(name, std::string(flag.value_name), std::string(flag.help),
                 [this, name](const std::string& text) {
                   given_[name].push_back(text);
                   return Status();
                 });
  command.parameters.back().section = "Store flags";
}

void StoreFlags::add_to(Command& command) {
  for (const settings::FlagInfo& flag : settings::store_flags()) add(flag, command);
}

void StoreFlags::add_disk_flags_to(Command& command) {
  for (const settings::FlagInfo& flag : settings::store_flags()) {
    if (flag.about_disk) add(flag, command);
  }
}

void StoreFlags::add_spill_dir_to(Command& command) {
  add({"--spill-dir", "DIR", "Look for leftovers here too; repeat it or use commas"}, command);
}

Result<coordinator::StoreConfig> StoreFlags::resolve() const {
  auto resolved = settings::resolve(given_, [](const std::string& variable) {
    const char* value = std::getenv(variable.c_str());
    return value == nullptr ? std::nullopt : std::optional<std::string>(value);
  });
  if (!resolved) return resolved.status();
  for (const std::string& warning : resolved->warnings) warn(warning);
  // Other processes use these paths, from other working directories.
  for (std::string& directory : resolved->config.spill_directories) {
    directory = std::filesystem::absolute(directory);
  }
  return std::move(resolved->config);
}

}  // namespace spillway::tools
