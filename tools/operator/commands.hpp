#pragma once

#include "tools/cli/command.hpp"

namespace spillway::tools {

void add_status(Command& root);
void add_top(Command& root);
void add_stores(Command& root);

}  // namespace spillway::tools
