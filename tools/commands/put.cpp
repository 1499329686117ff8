#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>

#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "tools/cli/attach.hpp"
#include "tools/commands/commands.hpp"
#include "tools/settings/text.hpp"
#include "tools/settings/values.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct PutArguments {
  AttachOptions attach;
  std::string name;
  std::string file = "-";
  std::optional<Level> level;
  std::string group;
  bool replace = false;
  std::optional<Timeout> ttl;
};

struct Input {
  os::Descriptor fd;
  std::string name;
  std::optional<std::uint64_t> size;
};

Result<Input> open_input(const std::string& file) {
  const bool standard = file == "-";
  Input input{{}, standard ? "standard input" : file, {}};
  input.fd =
      os::Descriptor(standard ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts{};
  if (!input.fd || fstat(input.fd.get(), &facts) != 0) {
    return os::system_error(Code::kInvalidArgument, errno, "cannot read " + input.name);
  }
  if (S_ISDIR(facts.st_mode)) {
    return settings::invalid(input.name + " is a directory; put its files, or an archive of it");
  }
  const off_t start = lseek(input.fd.get(), 0, SEEK_CUR);
  // Only a hint: the file may change, and those in /proc say 0.
  if (S_ISREG(facts.st_mode)) input.size = std::max<off_t>(0, facts.st_size - start);
  return input;
}

Status copy_to_block(const Input& input, StreamWriter& writer) {
  std::vector<std::byte> buffer(kMiB);
  for (;;) {
    const ssize_t count = read(input.fd.get(), buffer.data(), buffer.size());
    if (count == 0) return writer.seal();
    if (count > 0) {
      Status written = writer.write(std::span(buffer).first(static_cast<std::size_t>(count)));
      if (!written) return written;
    } else if (errno == EAGAIN) {
      pollfd readable{input.fd.get(), POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      return os::io_error(errno, "cannot read " + input.name);
    }
  }
}

Result<Timeout> parse_ttl(const std::string& text) {
  Result<Timeout> ttl = settings::parse_duration(text);
  if (!ttl || *ttl > Timeout::zero()) return ttl;
  return settings::invalid(
      "it must be at least 1ms; leave it out for a block that does not expire");
}

Status put_block(const PutArguments& arguments) {
  const auto input = open_input(arguments.file);
  if (!input) return input.status();
  const auto client = Client::attach(arguments.attach);
  if (!client) return client.status();
  auto writer = client->create_stream(arguments.name,
                                      {.level = arguments.level,
                                       .group = arguments.group,
                                       .replace = arguments.replace,
                                       .ttl = arguments.ttl},
                                      input->size);
  return writer ? copy_to_block(*input, *writer) : writer.status();
}

}  // namespace

void add_put(Command& root) {
  Command& command = root.subcommand("put", "Store a file or standard input as a block");
  auto& arguments = command.state<PutArguments>();
  command.argument("NAME", arguments.name, "The block's name: 1 to 255 bytes of UTF-8");
  command.argument("FILE", arguments.file, "What to store (standard input)",
                   Command::Kind::kOptionalArgument);
  command.option("--level", "LEVEL", "A storage level, such as MEMORY_ONLY (MEMORY_AND_DISK_SER)",
                 [&arguments](const std::string& text) {
                   return settings::assign(parse_level(settings::trim(text)), arguments.level);
                 });
  command.text_option("--group", "GROUP", arguments.group,
                      "A block never evicts others of its group (rdd_R for rdd_R_P, else none)");
  command.flag("--replace", arguments.replace, "Replace a block of this name");
  command.option("--ttl", "DURATION",
                 "Remove the block after so long, such as 90s, 10m or 7d (never)",
                 [&arguments](const std::string& text) {
                   return settings::assign(parse_ttl(text), arguments.ttl);
                 });
  add_attach_options(command, arguments.attach);
  command.examples =
      "spillway put weights model.bin\n"
      "spillway put --replace --ttl 10m prices prices.json\n"
      "zcat day1.csv.gz | spillway put days/1 --group days --level memory_only";
  command.run = [&arguments] { return finish(put_block(arguments)); };
}

}  // namespace spillway::tools
