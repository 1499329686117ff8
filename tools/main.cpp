#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <exception>

#include "iouring/spill_store.hpp"
#include "shm/segment/layout/version.hpp"
#include "tools/cli/command_line.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/logging.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

Command all_commands() {
  Command root{
      .name = "spillway",
      .summary = "One bounded pool of shared memory for this machine's processes, spilling to disk",
      .examples =
          "spillway serve --memory 2g --detach\n"
          "spillway put weights model.bin\n"
          "spillway get weights | sha256sum\n"
          "spillway stop\n"
          "spillway run --memory 2g -n 4 -- python3 worker.py"};
  add_serve(root);
  add_run(root);
  add_put(root);
  add_get(root);
  add_rm(root);
  add_ls(root);
  add_status(root);
  add_top(root);
  add_stores(root);
  add_resize(root);
  add_check(root);
  add_flush(root);
  add_backup(root);
  add_stop(root);
  add_plan(root);
  add_replay(root);
  add_bench(root);
  return root;
}

void undo_odd_inheritance() {
  // A closed standard stream would lend its number to the segment, and we would print into that.
  // Opened for the wrong direction, the stand-in still fails every use.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  // Were it ignored, our children's exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
}

}  // namespace
}  // namespace spillway::tools

int main(int argc, char** argv) {
  using namespace spillway;
  tools::undo_odd_inheritance();
  try {
    tools::start_logging({}).throw_if_error();
    const std::string version =
        fmt::format("spillway {} (segment layout {}, spill format {})", SPILLWAY_VERSION,
                    segment::kLayoutVersion, iouring::kSpillFormatVersion);
    return tools::run_command_line(tools::all_commands(), version, {argv + 1, argv + argc});
  } catch (const Error& error) {
    return tools::finish(error.status());
  } catch (const std::exception& error) {
    return tools::finish({Code::kIo, error.what()});
  }
}
