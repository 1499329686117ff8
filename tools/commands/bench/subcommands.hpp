#pragma once

#include "tools/cli/command.hpp"

namespace spillway::bench {

void add_spill(tools::Command& bench);
void add_ops(tools::Command& bench);

}  // namespace spillway::bench
