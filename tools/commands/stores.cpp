#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/report/deleted_stores.hpp"
#include "shm/report/monitor.hpp"
#include "shm/report/printable.hpp"
#include "shm/segment/memory/store_name.hpp"
#include "tools/cli/store_flags.hpp"
#include "tools/commands/commands.hpp"
#include "tools/operator/status_view.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/text_table.hpp"

namespace spillway::tools {
namespace {

struct StoresOptions {
  bool json = false;
  StoreFlags flags;
  std::vector<std::string> to_remove;
};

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
  for (const report::DeletedStore& deleted : report::find_deleted_stores())
    warn(deleted.explanation());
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
    table.add_row({report.store, coordinator_text(report),
                   format_duration(static_cast<double>(report.uptime_seconds)),
                   std::to_string(report.workers.size()), std::to_string(report.blocks),
                   format_size(both(&PoolReport::storage_used) + both(&PoolReport::execution_used)),
                   format_size(both(&PoolReport::unified)), format_size(report.disk.used_bytes)});
  }
  std::string text;
  for (const std::string& line : table.lines()) text += line + "\n";
  return text;
}

std::set<std::string> places_to_search(std::vector<std::string> parents,
                                       const std::vector<StoreReport>& reports) {
  parents.emplace_back(coordinator::kDefaultSpillDirectory);
  for (const StoreReport& report : reports) {
    for (const std::string& directory : report.disk.directories)
      parents.push_back(std::filesystem::path(directory).parent_path());
  }
  std::set<std::string> places;
  for (const std::string& parent : parents) {
    std::error_code absent;
    const std::filesystem::path place = std::filesystem::canonical(parent, absent);
    if (!absent) places.insert(place);
  }
  return places;
}

std::string leftovers_as_table(const std::set<std::string>& places) {
  constexpr auto kLeft = TextTable::Align::kLeft;
  TextTable table(
      {{"LEFTOVER", kLeft}, {"OF", kLeft}, {"HOST", kLeft}, {"WHICH IS", kLeft}, {"ON DISK"}});
  bool any = false;
  for (const std::string& place : places) {
    for (const auto& [directory, owner, disk_bytes] : coordinator::find_leftovers(place)) {
      any = true;
      table.add_row({report::printable(directory), report::printable(owner.store),
                     owner.host.empty() ? "-" : report::printable(owner.host),
                     owner.fate == coordinator::SpillOwner::Fate::kGone ? "gone" : "unseen",
                     format_size(disk_bytes)});
    }
  }
  if (!any) return "";
  std::string text = "\n";
  for (const std::string& line : table.lines()) text += line + "\n";
  return text +
         "An unseen store may await a coordinator in another container or on another host.\n"
         "If not, `spillway stores --remove LEFTOVER` frees the space.\n";
}

int list_stores(const StoresOptions& options) {
  const std::vector<StoreReport> reports = report_on_all_stores();
  if (options.json) return finish(print(stores_as_json(reports)));
  if (Status printed = print(stores_as_table(reports)); !printed) return finish(printed);
  const auto config = options.flags.resolve();
  if (!config) return finish(config.status());
  return finish(print(leftovers_as_table(places_to_search(config->spill_directories, reports))));
}

// Goes on past a refusal, and exits with the first.
int remove_leftovers(const std::vector<std::string>& directories) {
  int first = 0;
  for (const std::string& directory : directories) {
    const int status = finish(coordinator::remove_leftover(directory));
    if (first == 0) first = status;
  }
  return first;
}

}  // namespace

void add_stores(Command& root) {
  Command& command = root.subcommand("stores", "List the stores on this machine that you may use");
  auto& options = command.state<StoresOptions>();
  command.json_option(options.json);
  command.option("--remove", "LEFTOVER", "Delete a spill directory whose store is gone",
                 [&options](const std::string& directory) {
                   options.to_remove.push_back(directory);
                   return Status();
                 });
  options.flags.add_spill_dir_to(command);
  command.examples =
      "spillway stores\n"
      "spillway stores --json\n"
      "spillway stores --spill-dir /mnt/nvme";
  command.run = [&options] {
    return options.to_remove.empty() ? list_stores(options) : remove_leftovers(options.to_remove);
  };
}

}  // namespace spillway::tools
