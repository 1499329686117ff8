#include "tools/cli/attach.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct RemoveArguments {
  AttachOptions attach;
  std::vector<std::string> names;
  std::string group;
  std::optional<std::string> prefix;
};

Status remove_whole_group(const Client& client, const std::string& group) {
  const auto removed = client.remove_group(group);
  if (removed && *removed == 0) return {Code::kNotFound, "no block is in group '" + group + "'"};
  return removed.status();
}

// With a group, only the blocks that `ls` would show for both.
Result<std::size_t> remove_prefixed(const Client& client, const std::string& group,
                                    const std::string& prefix) {
  if (group.empty()) return client.remove_prefix(prefix);
  const auto blocks = client.list(group, prefix);
  if (!blocks) return blocks.status();
  std::vector<std::string> names;
  for (const BlockInfo& block : *blocks) names.push_back(block.name);
  std::size_t count = 0;
  for (const Status& removed : client.remove_many(names)) {
    if (!removed && removed.code() != Code::kNotFound) return removed;
    count += removed ? 1 : 0;
  }
  return count;
}

Status remove_selection(const Client& client, const RemoveArguments& arguments) {
  if (!arguments.prefix)
    return arguments.group.empty() ? Status() : remove_whole_group(client, arguments.group);
  const auto removed = remove_prefixed(client, arguments.group, *arguments.prefix);
  if (!removed || *removed != 0) return removed.status();
  const std::string where = arguments.group.empty() ? "" : " in group '" + arguments.group + "'";
  return {Code::kNotFound,
          "no block" + where + " has a name that starts with '" + *arguments.prefix + "'"};
}

int remove_blocks(const RemoveArguments& arguments) {
  if (arguments.names.empty() && arguments.group.empty() && !arguments.prefix) {
    return finish(
        {Code::kInvalidArgument, "name the blocks to remove, or give --group or --prefix"});
  }
  const auto client = Client::attach(arguments.attach);
  if (!client) return finish(client.status());

  int first_failure = finish(remove_selection(*client, arguments));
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
  command.option("--prefix", "TEXT", "Remove all whose names start so; with --group, only in that",
                 [&arguments](const std::string& text) -> Status {
                   if (text.empty())
                     return {Code::kInvalidArgument, "it is empty, which would remove every block"};
                   if (arguments.prefix) return {Code::kInvalidArgument, "give only one"};
                   arguments.prefix = text;
                   return {};
                 });
  add_attach_options(command, arguments.attach);
  command.examples =
      "spillway rm weights days/1\n"
      "spillway rm --group days\n"
      "spillway rm --prefix days/2024-";
  command.run = [&arguments] { return remove_blocks(arguments); };
}

}  // namespace spillway::tools
