#include "tools/commands/bench/subcommands.hpp"
#include "tools/commands/commands.hpp"

namespace spillway::tools {

void add_bench(Command& root) {
  Command& command = root.subcommand("bench", "Measure this machine, on a store of its own");
  bench::add_spill(command);
  bench::add_ops(command);
}

}  // namespace spillway::tools
