#include <chrono>
#include <string>
#include <thread>

#include "shm/report/monitor.hpp"
#include "tools/commands/commands.hpp"
#include "tools/operator/status_view.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct StatusOptions {
  std::string store;
  bool json = false;
};

Status show_status(const StatusOptions& options) {
  const auto monitor = report::Monitor::open(options.store);
  if (!monitor) return monitor.status();
  const auto first = monitor->report();
  if (!first) return first.status();
  if (options.json) return print(to_json(*first) + "\n");
  if (!first->lock_holder_pid) return print(status_view(*first, {.colour = output_takes_colour()}));

  // A busy store's lock is often held. It is news only if a second look finds it so still.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const auto second = monitor->report();
  if (!second) return second.status();
  return print(status_view(*second, {.colour = output_takes_colour(), .earlier = &*first}));
}

}  // namespace

void add_status(Command& root) {
  Command& command = root.subcommand("status", "Show what a store holds and who uses it");
  auto& options = command.state<StatusOptions>();
  command.store_option(options.store);
  command.json_option(options.json);
  command.examples = "spillway status\nspillway status --store cache --json";
  command.run = [&options] { return finish(show_status(options)); };
}

}  // namespace spillway::tools
