#include "shm/coordinator/admin.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {

void add_stop(Command& root) {
  Command& command = root.subcommand("stop", "Remove a store, with all its blocks and spill files");
  auto& store = command.state<std::string>();
  auto& timeout = command.state<Timeout>() = kDefaultTimeout;
  command.store_option(store);
  command.timeout_option(timeout);
  command.examples =
      "spillway stop\n"
      "spillway stop --store jobs";
  command.run = [&store, &timeout] { return finish(coordinator::stop_store(store, timeout)); };
}

}  // namespace spillway::tools
