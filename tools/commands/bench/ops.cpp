#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/bench/ops_cases.hpp"
#include "tools/commands/bench/options.hpp"
#include "tools/commands/bench/subcommands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::bench {
namespace {

struct OpsOptions {
  std::vector<std::string> only;
  Timeout duration = std::chrono::duration_cast<Timeout>(Work().duration);
  std::string spill_directory;
  bool json = false;
};

double measure_case(const OpsCase& one, const OpsOptions& options) {
  MemoryWork work{one.work};
  work.duration = options.duration;
  if (!options.spill_directory.empty()) work.spill_directories = {options.spill_directory};
  try {
    return one.measure(work);
  } catch (const Error& error) {
    fail(error.status().code(), fmt::format("case {}: {}", one.name, error.what()));
  }
}

void run_ops(const OpsOptions& options) {
  discard_coordinator_logs();
  auto cases = nlohmann::ordered_json::array();
  for (const OpsCase& one : ops_cases()) {
    if (!options.only.empty() && std::ranges::count(options.only, one.name) == 0) continue;
    const double value = measure_case(one, options);
    cases.push_back(
        {{"name", one.name}, {"work", one.description}, {"value", value}, {"unit", one.unit}});
    if (options.json) continue;
    tools::print(fmt::format("{:<15}{:<45}{:>10.{}f} {}\n", one.name, one.description, value,
                             value < 10 ? 2 : 0, one.unit))
        .throw_if_error();
  }
  if (options.json) {
    tools::print(nlohmann::ordered_json{{"cases", cases}}.dump(2) + "\n").throw_if_error();
  }
}

}  // namespace

void add_ops(tools::Command& bench) {
  tools::Command& command = bench.subcommand("ops", "Time puts and gets that stay in memory");
  auto& options = command.state<OpsOptions>();
  std::vector<std::string> names;
  for (const OpsCase& one : ops_cases()) names.emplace_back(one.name);
  choices_option(command, "--only", "Run only these cases", names, options.only);
  duration_option(command, options.duration, "How long to time each case (500ms)");
  command.text_option("--spill-dir", "DIR", options.spill_directory,
                      "Where the stores make their unused spill directories (/var/tmp)");
  command.json_option(options.json);
  command.examples = "spillway bench ops\nspillway bench ops --only get,put --json";
  command.run = [&options] { return run_to_exit_status([&] { run_ops(options); }); };
}

}  // namespace spillway::bench
