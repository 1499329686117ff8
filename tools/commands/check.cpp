#include <fmt/format.h>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/report/printable.hpp"
#include "tools/commands/commands.hpp"
#include "tools/terminal/json.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/progress_line.hpp"

namespace spillway::tools {
namespace {

struct CheckOptions {
  std::string store;
  Timeout timeout = kDefaultTimeout;
  bool json = false;
};

std::string findings_as_json(const coordinator::CheckReport& report) {
  const Json json = {{"ok", report.problems.empty()},           {"blocks", report.blocks},
                     {"disk_copies", report.disk_copies},       {"disk_bytes", report.disk_bytes},
                     {"totals_checked", report.totals_checked}, {"problems", report.problems}};
  return json_text(json, 2) + "\n";
}

std::string findings_as_text(const coordinator::CheckReport& report) {
  std::string text;
  for (const std::string& problem : report.problems) text += report::printable(problem) + "\n";
  if (!report.totals_checked && report.problems.empty()) {
    text +=
        "The store changed while it was counted, so its records are checked but not its "
        "totals; check again when it is idle.\n";
  }
  return text + fmt::format("{}: checked {} blocks and {} disk copies ({})\n",
                            report.problems.empty() ? "ok" : "damaged", report.blocks,
                            report.disk_copies, format_size(report.disk_bytes));
}

Status check_and_report(const CheckOptions& options) {
  ProgressLine progress("Checking the disk copies");
  const auto report =
      coordinator::check_store(options.store, options.timeout, coordinator::kCopiesPerCheckPass,
                               [&](double done) { progress.show(done); });
  progress.erase();
  if (!report) return report.status();
  Status printed = print(options.json ? findings_as_json(*report) : findings_as_text(*report));
  if (report->problems.empty()) return printed;
  return {Code::kCorrupt,
          fmt::format("the store is damaged (problems found: {}); remove and recompute the blocks "
                      "named, or stop the store and start afresh",
                      report->problems.size())};
}

}  // namespace

void add_check(Command& root) {
  Command& command =
      root.subcommand("check", "Verify a store's accounting and its spilled checksums");
  auto& options = command.state<CheckOptions>();
  command.json_option(options.json);
  command.store_option(options.store);
  command.timeout_option(options.timeout);
  command.examples = "spillway check --store jobs";
  command.run = [&options] { return finish(check_and_report(options)); };
}

}  // namespace spillway::tools
