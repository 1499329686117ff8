#pragma once

#include <functional>
#include <string>

#include "tools/cli/command.hpp"

namespace spillway::tools {

struct LogOptions {
  std::string level = "warn";
  std::string file = {};  // Empty for standard error.
};

// --log-level and --log-file, which default to their variables and then to what `options` holds.
void add_log_options(Command& command, LogOptions& options);
// Replaces spdlog's default logger, which a coordinator started later uses.
Status start_logging(const LogOptions& options);
// Meanwhile a thread writes the log, so that a frozen volume or a full pipe holds up nothing else.
Status with_log_in_background(const std::function<Status()>& work);

}  // namespace spillway::tools
