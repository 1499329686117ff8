#pragma once

#include "shm/coordinator/config.hpp"
#include "tools/cli/command.hpp"
#include "tools/settings/settings.hpp"

namespace spillway::tools {

// The flags of a command that starts or plans a store. --store is not among them.
class StoreFlags {
 public:
  // This object must outlive the parse: keep it in Command::state().
  void add_to(Command& command);
  // For a command that sizes the store itself.
  void add_disk_flags_to(Command& command);
  // For a command that only looks at the disk.
  void add_spill_dir_to(Command& command);

  // Flags beat SPILLWAY_* variables, which beat the --conf file. What none of them sets stays
  // unset, for the caller's or the store's default. Prints warnings; fails with kInvalidArgument.
  Result<coordinator::StoreConfig> resolve() const;

 private:
  void add(const settings::FlagInfo& flag, Command& command);

  settings::Flags given_;
};

}  // namespace spillway::tools
