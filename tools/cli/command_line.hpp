#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.hpp"

namespace spillway::tools {

// Parses the words after the program's name, runs the subcommand and returns the exit status.
int run_command_line(const Command& root, const std::string& version,
                     const std::vector<std::string>& words);

}  // namespace spillway::tools
