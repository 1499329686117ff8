#include <fmt/core.h>

#include <algorithm>

#include "shm/report/monitor.hpp"
#include "shm/report/printable.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/json.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct ListOptions {
  std::string store;
  std::string group;
  bool json = false;
};

std::string blocks_as_json(const std::vector<BlockInfo>& blocks) {
  std::string text = "[";
  for (const BlockInfo& block : blocks) {
    text += &block == blocks.data() ? "\n  " : ",\n  ";
    text += json_text({{"name", block.name},
                       {"group", block.group},
                       {"size", block.size},
                       {"level", traits(block.level).name},
                       {"in_memory", block.in_memory},
                       {"on_disk", block.on_disk},
                       {"owned", block.owned}});
  }
  return text + (blocks.empty() ? "]\n" : "\n]\n");
}

std::string blocks_as_table(const std::vector<BlockInfo>& blocks) {
  if (blocks.empty()) return {};
  // A few long names should not push every row off the screen.
  constexpr std::size_t kWidestColumn = 48;
  std::size_t width = 4;
  for (const BlockInfo& block : blocks) {
    width = std::clamp(report::printable(block.name).size(), width, kWidestColumn);
  }
  const auto row = [width](std::string_view name, std::string_view size, std::string_view where,
                           std::string_view level, std::string_view group) {
    return fmt::format("{:<{}}  {:>10}  {:<11}  {:<21}  {}\n", name, width, size, where, level,
                       group);
  };
  std::string text = row("NAME", "SIZE", "WHERE", "LEVEL", "GROUP");
  for (const BlockInfo& block : blocks) {
    const char* where = !block.in_memory ? "disk" : block.on_disk ? "memory+disk" : "memory";
    text +=
        row(report::printable(block.name), format_size(block.size), where, traits(block.level).name,
            block.group.empty() ? "-" : report::printable(block.group));
  }
  return text;
}

Status list_blocks(const ListOptions& options) {
  const auto monitor = report::Monitor::open(options.store);
  if (!monitor) return monitor.status();
  const auto blocks = options.group.empty() ? monitor->list() : monitor->list(options.group);
  if (!blocks) return blocks.status();
  return print(options.json ? blocks_as_json(*blocks) : blocks_as_table(*blocks));
}

}  // namespace

void add_ls(Command& root) {
  Command& command = root.subcommand("ls", "List blocks");
  auto& options = command.state<ListOptions>();
  command.text_option("--group", "GROUP", options.group, "Only this group's");
  command.json_option(options.json);
  command.store_option(options.store);
  command.examples =
      "spillway ls\n"
      "spillway ls --group days --json | jq -r '.[].name'";
  command.run = [&options] { return finish(list_blocks(options)); };
}

}  // namespace spillway::tools
