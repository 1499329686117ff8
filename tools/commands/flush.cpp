#include "tools/cli/attach.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/progress_line.hpp"

namespace spillway::tools {
namespace {

Status flush_with_progress(const AttachOptions& options) {
  const Result<Client> client = Client::attach(options);
  if (!client) return client.status();
  ProgressLine progress("Flushing");
  return client->flush([&](double done) { progress.show(done); });
}

}  // namespace

void add_flush(Command& root) {
  Command& command =
      root.subcommand("flush", "Wait until a persistent store's puts and removes are durable");
  auto& options = command.state<AttachOptions>();
  add_attach_options(command, options);
  command.examples = "spillway flush --store rows";
  command.run = [&options] { return finish(flush_with_progress(options)); };
}

}  // namespace spillway::tools
