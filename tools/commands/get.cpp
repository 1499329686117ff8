#include <fcntl.h>

#include <filesystem>

#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "tools/cli/attach.hpp"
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

Status copy_from_block(StreamReader& reader, int fd, std::string_view destination) {
  std::vector<char> buffer(kMiB);
  while (reader.position() < reader.size()) {
    const auto count = reader.read(std::as_writable_bytes(std::span(buffer)));
    if (!count) return count.status();
    if (Status written = write_all(fd, {buffer.data(), *count}, destination); !written) {
      return written;
    }
  }
  return {};
}

Status copy_to_file(StreamReader& reader, const std::string& file) {
  const os::Descriptor output(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!output) return os::io_error(errno, "cannot write to " + file);
  Status copied = copy_from_block(reader, output.get(), file);
  // Part of a block must not pass for all of it.
  if (!copied && is_regular_file(std::filesystem::symlink_status(file))) unlink(file.c_str());
  return copied;
}

Status get_block(const GetArguments& arguments) {
  const auto client = Client::attach(arguments.attach);
  if (!client) return client.status();
  auto reader = client->open_stream(arguments.name,
                                    arguments.wait ? arguments.attach.timeout : Timeout::zero());
  if (!reader) return reader.status();
  return arguments.file == "-" ? copy_from_block(*reader, STDOUT_FILENO, "standard output")
                               : copy_to_file(*reader, arguments.file);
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
