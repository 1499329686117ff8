#include <string>
#include <vector>

#include "shm/report/monitor.hpp"
#include "shm/segment/store_name.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/text_table.hpp"

namespace spillway::tools {
namespace {

// Warns of a store that cannot be read, such as one of another release.
std::vector<StoreReport> report_on_all_stores() {
  std::vector<StoreReport> reports;
  for (const segment::StoreName& name : segment::visible_stores()) {
    const auto monitor = report::Monitor::open(name.text());
    auto report = monitor ? monitor->report() : Result<StoreReport>(monitor.status());
    if (report) {
      reports.push_back(std::move(report).value());
    } else if (report.code() != Code::kNoStore) {  // That one was stopped since the listing.
      warn(report.message());
    }
  }
  return reports;
}

std::string stores_as_json(const std::vector<StoreReport>& reports) {
  std::string items;
  for (const StoreReport& report : reports) items += (items.empty() ? "" : ",") + to_json(report);
  return "[" + items + "]\n";
}

std::string stores_as_table(const std::vector<StoreReport>& reports) {
  TextTable table({{"STORE", TextTable::Align::kLeft},
                   {"COORDINATOR"},
                   {"UP"},
                   {"WORKERS"},
                   {"BLOCKS"},
                   {"IN USE"},
                   {"POOLS"},
                   {"ON DISK"}});
  for (const StoreReport& report : reports) {
    const auto both = [&](auto field) { return report.on_heap.*field + report.off_heap.*field; };
    table.add_row({report.store,
                   report.coordinator_alive ? std::to_string(report.coordinator_pid) : "dead",
                   format_duration(static_cast<double>(report.uptime_seconds)),
                   std::to_string(report.workers.size()), std::to_string(report.blocks),
                   format_size(both(&PoolReport::storage_used) + both(&PoolReport::execution_used)),
                   format_size(both(&PoolReport::unified)), format_size(report.disk.used_bytes)});
  }
  std::string text;
  for (const std::string& line : table.lines()) text += line + "\n";
  return text;
}

}  // namespace

void add_stores(Command& root) {
  Command& command = root.subcommand("stores", "List the stores on this machine that you may use");
  bool& json = command.state<bool>();
  command.json_option(json);
  command.examples = "spillway stores\nspillway stores --json";
  command.run = [&json] {
    const std::vector<StoreReport> reports = report_on_all_stores();
    return finish(print(json ? stores_as_json(reports) : stores_as_table(reports)));
  };
}

}  // namespace spillway::tools
