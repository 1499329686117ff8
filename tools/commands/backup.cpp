#include "tools/backup/backup.hpp"

#include <fmt/format.h>

#include <csignal>

#include "shm/report/printable.hpp"
#include "shm/store/directory/name.hpp"
#include "tools/cli/attach.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/serving.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/progress_line.hpp"

namespace spillway::tools {
namespace {

Status require_one_source(const BackupOptions& options) {
  if (options.destination.empty())
    return {Code::kInvalidArgument, "DEST is empty; give a directory"};
  if (!options.persist.empty() && !options.attach.store.empty()) {
    return {Code::kInvalidArgument,
            "give --store for a running store or --persist for a stopped one, and not both"};
  }
  if (options.persist.empty() && !options.spill_directories.empty())
    return {Code::kInvalidArgument, "--spill-dir needs --persist; a running store knows its own"};
  return {};
}

Status back_up_and_report(BackupOptions options) {
  if (Status valid = require_one_source(options); !valid) return valid;
  // Signals wait, so that what was written can be removed.
  const SignalQueue signals = stop_signals();
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  ProgressLine flushing("Flushing");
  ProgressLine copying("Copying");
  options.attach.interrupted = [&] { return signals.next(Timeout::zero()).has_value(); };
  options.on_flush_progress = [&](double done) { flushing.show(done); };
  options.on_copy_progress = [&](double done) { copying.show(done); };
  options.on_damage = [&](std::string_view name, const Status& reason) {
    copying.erase();
    warn("block " + store::quote_name(name) + ": " + reason.message());
  };
  const Result<BackupReport> done = back_up(options);
  if (!done) return done.status();
  copying.erase();
  return print(fmt::format(
      "Backed up {} block{} ({}) to {}{}\n", done->blocks, done->blocks == 1 ? "" : "s",
      format_size(done->bytes), report::printable(options.destination),
      done->damaged == 0 ? "" : fmt::format(", and left out {} damaged", done->damaged)));
}

}  // namespace

void add_backup(Command& root) {
  Command& command =
      root.subcommand("backup", "Copy a persistent store, as of a flush, while workers go on");
  auto& options = command.state<BackupOptions>();
  command.argument("DEST", options.destination,
                   "A new or empty directory, which `serve --persist` will open");
  command.flag("--skip-damaged", options.skip_damaged,
               "Leave out damaged blocks, rather than fail");
  command.text_option("--persist", "DIR", options.persist,
                      "Copy the stopped store in this directory, in place of --store");
  command.option("--spill-dir", "DIR", "With --persist: the new parent of a moved spill directory",
                 [&options](const std::string& text) {
                   options.spill_directories.push_back(text);
                   return Status();
                 });
  add_attach_options(command, options.attach);
  command.examples =
      "spillway backup --store rows /backups/monday\n"
      "spillway serve --store restored --memory 2g --persist /backups/monday\n"
      "spillway backup --persist /data/rows /backups/tuesday";
  command.run = [&options] { return finish(back_up_and_report(options)); };
}

}  // namespace spillway::tools
