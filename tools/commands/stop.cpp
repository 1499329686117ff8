#include "shm/coordinator/admin/admin.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/logging.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/progress_line.hpp"

namespace spillway::tools {
namespace {

Status stop_with_progress(const std::string& store, coordinator::StopOptions options) {
  // For a persistent store whose coordinator is dead, this process stands in.
  if (Status logging = start_logging({.level = "warn"}); !logging) return logging;
  ProgressLine progress("Flushing");
  options.on_flush_progress = [&](double done) { progress.show(done); };
  return coordinator::stop_store(store, options);
}

}  // namespace

void add_stop(Command& root) {
  Command& command = root.subcommand(
      "stop", "Remove a store with its blocks, or flush and close a persistent one");
  auto& store = command.state<std::string>();
  auto& options = command.state<coordinator::StopOptions>();
  command.store_option(store);
  command.flag("--erase", options.erase, "Delete a persistent store's directory too");
  command.timeout_option(options.timeout);
  command.examples =
      "spillway stop\n"
      "spillway stop --store jobs --erase";
  command.run = [&store, &options] { return finish(stop_with_progress(store, options)); };
}

}  // namespace spillway::tools
