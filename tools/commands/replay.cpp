#include <fstream>
#include <iostream>

#include "shm/os/system_error.hpp"
#include "tools/cli/store_flags.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/logging.hpp"
#include "tools/hosting/private_store.hpp"
#include "tools/replay/player.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct ReplayOptions {
  std::string file;
  StoreFlags flags;
  Timeout timeout = kDefaultTimeout;
};

Result<Trace> load_trace(const std::string& file) {
  if (file == "-") return read_trace(std::cin, "standard input");
  std::ifstream input(file, std::ios::binary);
  if (!input) return os::system_error(Code::kInvalidArgument, errno, "cannot read " + file);
  return read_trace(input, file);
}

Status replay(const ReplayOptions& options) {
  const auto trace = load_trace(options.file);
  if (!trace) return trace.status();
  const auto given = options.flags.resolve();
  if (!given) return given.status();
  // Drops and refusals are what the output is about, so they need no warning beside it.
  if (Status logging = start_logging({.level = "error"}); !logging) return logging;

  const auto store = PrivateStore::start({.memory = trace->memory,
                                          .spill_directories = given->spill_directories,
                                          .spill = given->spill},
                                         "replay");
  if (!store) return store.status();
  return play_trace(*trace,
                    {.store = store->name(), .timeout = options.timeout, .on_warning = warn},
                    [](const Json& line) { return print(json_text(line) + "\n"); });
}

}  // namespace

void add_replay(Command& root) {
  Command& command =
      root.subcommand("replay", "Run a trace on a new store and print what happened");
  auto& options = command.state<ReplayOptions>();
  command.argument("TRACE", options.file, "A file of JSON lines, or - for standard input");
  command.timeout_option(options.timeout);
  options.flags.add_disk_flags_to(command);
  command.examples = "spillway replay lru-order.jsonl | diff - lru-order.jsonl";
  command.run = [&options] { return finish(replay(options)); };
}

}  // namespace spillway::tools
