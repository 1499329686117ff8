#include <fmt/format.h>

#include <algorithm>

#include "shm/report/monitor.hpp"
#include "shm/report/printable.hpp"
#include "shm/report/type_text.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/json.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/text_table.hpp"

namespace spillway::tools {
namespace {

struct ListOptions {
  std::string store;
  std::string group;
  std::string prefix;
  bool json = false;
};

double seconds_in(Timeout time) { return std::chrono::duration<double>(time).count(); }

std::string blocks_as_json(const std::vector<BlockInfo>& blocks) {
  std::string text = "[";
  for (const BlockInfo& block : blocks) {
    text += &block == blocks.data() ? "\n  " : ",\n  ";
    text += json_text(
        {{"name", block.name},
         {"group", block.group},
         {"size", block.size},
         {"level", traits(block.level).name},
         {"in_memory", block.in_memory},
         {"on_disk", block.on_disk},
         {"owned", block.owned},
         {"type", report::type_text(block.type)},
         {"age_seconds", std::chrono::duration_cast<std::chrono::seconds>(block.age).count()},
         {"ttl_seconds", block.ttl ? Json(seconds_in(*block.ttl)) : Json()}});
  }
  return text + (blocks.empty() ? "]\n" : "\n]\n");
}

std::string blocks_as_table(const std::vector<BlockInfo>& blocks) {
  if (blocks.empty()) return {};
  // A few long names should not push every row off the screen.
  constexpr std::size_t kWidestColumn = 48;
  std::size_t width = 4;
  std::size_t type_width = 4;
  for (const BlockInfo& block : blocks) {
    width = std::clamp(report::printable(block.name).size(), width, kWidestColumn);
    type_width = std::max(type_width, report::type_text(block.type).size());
  }
  const auto row = [=](std::string_view name, std::string_view size, std::string_view where,
                       std::string_view level, std::string_view type, std::string_view age,
                       std::string_view ttl, std::string_view group) {
    return fmt::format("{:<{}}  {:>10}  {:<11}  {:<21}  {:<{}}  {:>7}  {:>7}  {}\n", name, width,
                       size, where, level, type, type_width, age, ttl, group);
  };
  std::string text = row("NAME", "SIZE", "WHERE", "LEVEL", "TYPE", "AGE", "TTL", "GROUP");
  for (const BlockInfo& block : blocks) {
    const char* where = !block.in_memory ? "disk" : block.on_disk ? "memory+disk" : "memory";
    text +=
        row(report::printable(block.name), format_size(block.size), where, traits(block.level).name,
            report::type_text(block.type), format_duration(seconds_in(block.age)),
            block.ttl ? format_duration(seconds_in(*block.ttl)) : "-",
            block.group.empty() ? "-" : report::printable(block.group));
  }
  return text;
}

Status list_blocks(const ListOptions& options) {
  const auto monitor = report::Monitor::open(options.store);
  if (!monitor) return monitor.status();
  std::optional<std::string_view> group;
  if (!options.group.empty()) group = options.group;
  const auto blocks = monitor->list(group, options.prefix);
  if (!blocks) return blocks.status();
  return print(options.json ? blocks_as_json(*blocks) : blocks_as_table(*blocks));
}

}  // namespace

void add_ls(Command& root) {
  Command& command = root.subcommand("ls", "List blocks");
  auto& options = command.state<ListOptions>();
  command.text_option("--group", "GROUP", options.group, "Only this group's");
  command.text_option("--prefix", "TEXT", options.prefix, "Only those whose names start so");
  command.json_option(options.json);
  command.store_option(options.store);
  command.examples =
      "spillway ls\n"
      "spillway ls --prefix days/\n"
      "spillway ls --group days --json | jq -r '.[].name'";
  command.run = [&options] { return finish(list_blocks(options)); };
}

}  // namespace spillway::tools
