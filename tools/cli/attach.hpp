#pragma once

#include "spillway/client.hpp"
#include "tools/cli/command.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {

// --store and --timeout, for a command that attaches as a worker.
inline void add_attach_options(Command& command, AttachOptions& options) {
  command.store_option(options.store);
  command.timeout_option(options.timeout);
  options.on_warning = warn;
}

}  // namespace spillway::tools
