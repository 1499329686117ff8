#include <fmt/compile.h>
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

// Neighbours in a long listing mostly agree, and formatting is most of the work.
template <typename Value>
class Repeated {
 public:
  template <typename Format>
  const std::string& text(const Value& value, Format format) {
    if (last_ != value) text_ = format(*(last_ = value));
    return text_;
  }

 private:
  std::optional<Value> last_;
  std::string text_;
};

auto kind_of(const BlockInfo& block) {
  return std::tuple(block.level, block.type, block.in_memory, block.on_disk, block.owned);
}
using RepeatedKind = Repeated<decltype(kind_of(BlockInfo()))>;

using Text = fmt::memory_buffer;

template <typename Append>
Status print_each(const report::Listing& blocks, std::string_view heading, Append append) {
  constexpr std::size_t kBytesAtOnce = 64 * kKiB;
  Text text;
  text.append(heading);
  BlockInfo block;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    blocks.describe(index, block);
    append(block, text);
    if (text.size() < kBytesAtOnce) continue;
    if (Status printed = print({text.data(), text.size()}); !printed) return printed;
    text.clear();
  }
  return print({text.data(), text.size()});
}

std::string members_of(const Json& object) {
  const std::string text = json_text(object);
  return text.substr(1, text.size() - 2);
}

Status print_as_json(const report::Listing& blocks) {
  Repeated<std::string> group;
  RepeatedKind kind;
  const char* separator = "\n";
  const Status printed = print_each(blocks, "[", [&](const BlockInfo& block, Text& text) {
    const auto describe_kind = [&](const auto& /*kind*/) {
      return members_of({{"level", traits(block.level).name},
                         {"in_memory", block.in_memory},
                         {"on_disk", block.on_disk},
                         {"owned", block.owned},
                         {"type", report::type_text(block.type)}});
    };
    fmt::format_to(
        fmt::appender(text),
        FMT_COMPILE(
            R"({}  {{"name":{},"group":{},"size":{},{},"age_seconds":{},"ttl_seconds":{}}})"),
        std::exchange(separator, ",\n"), json_text(block.name),
        group.text(block.group, [](const std::string& name) { return json_text(name); }),
        block.size, kind.text(kind_of(block), describe_kind), block.age / std::chrono::seconds(1),
        block.ttl ? json_text(seconds_in(*block.ttl)) : "null");
  });
  return printed ? print(blocks.size() == 0 ? "]\n" : "\n]\n") : printed;
}

Status print_as_table(const report::Listing& blocks) {
  if (blocks.size() == 0) return {};
  // A few long names should not push every row off the screen.
  constexpr std::size_t kWidestColumn = 48;
  constexpr std::size_t kRowsMeasured = 10'000;
  std::size_t width = 4;
  std::size_t type_width = 4;
  BlockInfo sample;
  for (std::size_t at = 0; at < blocks.size(); at += blocks.size() / kRowsMeasured + 1) {
    blocks.describe(at, sample);
    width = std::clamp(report::printable(sample.name).size(), width, kWidestColumn);
    type_width = std::max(type_width, report::type_text(sample.type).size());
  }
  const auto kind_cells = [&](std::string_view where, std::string_view level,
                              std::string_view type) {
    return fmt::format("{:<11}  {:<21}  {:<{}}", where, level, type, type_width);
  };
  const auto size_cell = [](std::uint64_t bytes) {
    return fmt::format("{:>10}", format_size(bytes));
  };
  const auto time_cell = [](Timeout time) {
    return fmt::format("{:>7}", time < Timeout::zero() ? "-" : format_duration(seconds_in(time)));
  };
  Repeated<std::uint64_t> size;
  RepeatedKind kind;
  Repeated<Timeout> age;
  Repeated<Timeout> ttl;
  const std::string heading =
      fmt::format("{:<{}}  {:>10}  {}  {:>7}  {:>7}  GROUP\n", "NAME", width, "SIZE",
                  kind_cells("WHERE", "LEVEL", "TYPE"), "AGE", "TTL");
  return print_each(blocks, heading, [&](const BlockInfo& block, Text& text) {
    const auto describe_kind = [&](const auto& /*kind*/) {
      const char* where = !block.in_memory ? "disk" : block.on_disk ? "memory+disk" : "memory";
      return kind_cells(where, traits(block.level).name, report::type_text(block.type));
    };
    fmt::format_to(fmt::appender(text), FMT_COMPILE("{:<{}}"), report::printable(block.name),
                   width);
    const std::string group = block.group.empty() ? "-" : report::printable(block.group);
    for (const std::string* cell :
         {&size.text(block.size, size_cell), &kind.text(kind_of(block), describe_kind),
          &age.text(block.age, time_cell), &ttl.text(block.ttl.value_or(Timeout(-1)), time_cell),
          &group}) {
      text.append(std::string_view("  "));
      text.append(*cell);
    }
    text.push_back('\n');
  });
}

Status list_blocks(const ListOptions& options) {
  const auto monitor = report::Monitor::open(options.store);
  if (!monitor) return monitor.status();
  std::optional<std::string_view> group;
  if (!options.group.empty()) group = options.group;
  const auto blocks =
      monitor->listing({.group = group, .prefix = options.prefix, .is_last_use = true});
  if (!blocks) return blocks.status();
  return options.json ? print_as_json(*blocks) : print_as_table(*blocks);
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
