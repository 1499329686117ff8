#include "tools/cli/attach.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct RemoveArguments {
  AttachOptions attach;
  std::vector<std::string> names;
  std::string group;
};

Status remove_whole_group(const Client& client, const std::string& group) {
  const auto removed = client.remove_group(group);
  if (removed && *removed == 0) return {Code::kNotFound, "no block is in group '" + group + "'"};
  return removed.status();
}

int remove_blocks(const RemoveArguments& arguments) {
  if (arguments.names.empty() && arguments.group.empty()) {
    return finish({Code::kInvalidArgument, "name the blocks to remove, or give --group"});
  }
  const auto client = Client::attach(arguments.attach);
  if (!client) return finish(client.status());

  int first_failure = 0;
  if (!arguments.group.empty())
    first_failure = finish(remove_whole_group(*client, arguments.group));
  for (const std::string& name : arguments.names) {
    const Status removed = client->remove(name);
    const int status = finish(removed);
    if (first_failure == 0) first_failure = status;
    // These are the store's trouble and not this name's, so the rest would fail too.
    if (removed.code() == Code::kTimedOut || removed.code() == Code::kNoStore) return status;
  }
  return first_failure;
}

}  // namespace

void add_rm(Command& root) {
  Command& command = root.subcommand("rm", "Remove blocks");
  auto& arguments = command.state<RemoveArguments>();
  command.argument_list("NAME", arguments.names, "The blocks' names");
  command.text_option("--group", "GROUP", arguments.group, "Remove all blocks of this group");
  add_attach_options(command, arguments.attach);
  command.examples =
      "spillway rm weights days/1\n"
      "spillway rm --group days";
  command.run = [&arguments] { return remove_blocks(arguments); };
}

}  // namespace spillway::tools
