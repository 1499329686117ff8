#include <vector>

#include "tools/cli/attach.hpp"
#include "tools/cli/output_file.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct GetArguments {
  AttachOptions attach;
  std::string name;
  std::string file = "-";
  bool wait = false;
};

Status copy_from_block(StreamReader& reader, const std::string& file) {
  OutputFile output(file);
  if (Status opened = output.open(); !opened) return opened;
  std::vector<char> buffer(kMiB);
  while (reader.position() < reader.size()) {
    const auto count = reader.read(std::as_writable_bytes(std::span(buffer)));
    if (!count) return count.status();
    if (Status written = output.write({buffer.data(), *count}); !written) return written;
  }
  return output.commit();
}

Status get_block(const GetArguments& arguments) {
  const auto client = Client::attach(arguments.attach);
  if (!client) return client.status();
  auto reader = client->open_stream(arguments.name,
                                    arguments.wait ? arguments.attach.timeout : Timeout::zero());
  return reader ? copy_from_block(*reader, arguments.file) : reader.status();
}

}  // namespace

void add_get(Command& root) {
  Command& command = root.subcommand("get", "Write a block to standard output or a file");
  auto& arguments = command.state<GetArguments>();
  command.argument("NAME", arguments.name, "The block's name");
  command.argument("FILE", arguments.file, "Where to write it (standard output)",
                   Command::Kind::kOptionalArgument);
  command.flag("--wait", arguments.wait, "Wait, up to --timeout, for the block to be put");
  add_attach_options(command, arguments.attach);
  command.examples =
      "spillway get weights copy.bin\n"
      "spillway get result --wait --timeout 10m | wc -l";
  command.run = [&arguments] { return finish(get_block(arguments)); };
}

}  // namespace spillway::tools
