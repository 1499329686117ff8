#include <fmt/format.h>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/report/monitor.hpp"
#include "tools/commands/commands.hpp"
#include "tools/settings/catalog.hpp"
#include "tools/terminal/carve_up_text.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

Status resize_and_show(const std::string& store, const coordinator::ResizeOptions& options) {
  if (Status resized = coordinator::resize_store(store, options); !resized) return resized;
  const auto monitor = report::Monitor::open(store);
  const auto report = monitor ? monitor->report() : monitor.status();
  if (!report) return report.status();
  return print(pools_text(*report) +
               labelled_row("disk", fmt::format("up to {}; when full, {}",
                                                format_size(report->disk.limit_bytes),
                                                report->disk.when_full)));
}

template <typename T>
void add_setting(Command& command, std::string flag, std::string value_name, std::string help,
                 Result<T> (*parse)(std::string_view), std::optional<T>& target) {
  command.option(std::move(flag), std::move(value_name), std::move(help),
                 [parse, &target](const std::string& text) {
                   const Result<T> value = parse(text);
                   if (value) target = *value;
                   return value.status();
                 });
}

}  // namespace

void add_resize(Command& root) {
  Command& command = root.subcommand("resize", "Change a running store's sizes and limits");
  auto& store = command.state<std::string>();
  auto& options = command.state<coordinator::ResizeOptions>();
  command.store_option(store);
  add_setting(
      command, "--memory", "SIZE",
      "The exact size of the pool that blocks go to, or auto for pools that size themselves",
      settings::parse_pool_size_or_auto, options.memory);
  add_setting(command, "--on-heap", "SIZE",
              "Spark's executor memory, or auto. User memory keeps its size",
              settings::parse_pool_size_or_auto, options.on_heap);
  add_setting(command, "--off-heap", "SIZE", "The off-heap pool's size, or auto",
              settings::parse_pool_size_or_auto, options.off_heap);
  add_setting(command, "--spill-limit", "SIZE",
              "The most disk to use, or auto for until a volume is 95% full",
              settings::parse_limit_or_auto, options.spill_limit);
  add_setting(command, "--when-full", "POLICY",
              "At that limit, refuse puts or evict the coldest blocks", settings::parse_is_evict,
              options.evict_when_full);
  command.timeout_option(options.timeout);
  command.examples =
      "spillway resize --memory 8g\n"
      "spillway resize --store jobs --off-heap 2g --spill-limit 100g --when-full evict\n"
      "spillway resize --memory auto";
  command.run = [&store, &options] { return finish(resize_and_show(store, options)); };
}

}  // namespace spillway::tools
