#include <fmt/format.h>
#include <unistd.h>

#include "shm/report/monitor.hpp"
#include "tools/cli/store_flags.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/logging.hpp"
#include "tools/hosting/private_store.hpp"
#include "tools/process/job.hpp"
#include "tools/terminal/carve_up_text.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

struct RunOptions {
  std::string store;
  StoreFlags flags;
  LogOptions log;
  Job job;
  bool summary = false;
};

std::string summary_text(const StoreReport& report) {
  const auto blocks_and_bytes = [](std::uint64_t blocks, std::uint64_t bytes) {
    return fmt::format("{} blocks, {}", blocks, format_size(bytes));
  };
  const CounterReport& counters = report.counters;
  const DiskReport& disk = report.disk;
  return "Store summary\n" +
         labelled_row("cached",
                      fmt::format("{} blocks put, {} refused", counters.puts, counters.refusals)) +
         labelled_row("read",
                      fmt::format("{} from memory, {} from disk, {} missed", counters.memory_hits,
                                  counters.disk_hits, counters.misses)) +
         labelled_row("evicted", fmt::format("{} blocks, {} of them dropped", counters.evictions,
                                             counters.drops)) +
         labelled_row("spilled", blocks_and_bytes(disk.spilled_blocks, disk.spilled_bytes)) +
         labelled_row("restored", blocks_and_bytes(disk.restored_blocks, disk.restored_bytes));
}

void print_summary(const std::string& store) {
  const auto monitor = report::Monitor::open(store);
  const auto report = monitor ? monitor->report() : monitor.status();
  if (!report) return warn("no summary: " + report.message());
  (void)write_all(STDERR_FILENO, summary_text(*report), "standard error");
}

Result<int> run_with_store(const RunOptions& options) {
  if (options.job.command.empty()) {
    return Status(Code::kInvalidArgument, "the command is missing; write `spillway run -- CMD...`");
  }
  auto config = options.flags.resolve();
  if (!config) return config.status();
  config->store = options.store;
  const auto plan = coordinator::plan_store(*config);
  if (!plan) return plan.status();
  if (options.job.copies > plan->max_workers) {
    return Status(Code::kInvalidArgument,
                  fmt::format("-n is {} but the store takes {} workers; raise --max-workers",
                              options.job.copies, plan->max_workers));
  }
  if (Status logging = start_logging(options.log); !logging) return logging;

  const auto store = PrivateStore::start(*std::move(config), "run");
  if (!store) return store.status();
  auto status = run_job(options.job, store->name());
  if (options.summary) print_summary(store->name());
  return status;
}

}  // namespace

void add_run(Command& root) {
  Command& command = root.subcommand("run", "Run copies of a program on a store of their own");
  auto& options = command.state<RunOptions>();
  command.arguments_end_options = true;
  command.argument_list("CMD", options.job.command,
                        "Is given SPILLWAY_STORE, SPILLWAY_RANK and SPILLWAY_WORKERS");
  command.count_option("-n,--workers", options.job.copies, "How many copies (1)");
  command.duration_option("--grace", options.job.grace,
                          "How long the others may go on after a copy fails (3s)");
  command.flag("--summary", options.summary, "Report what was cached, spilled and restored");
  command.text_option("--store", "NAME", options.store, "A name for the store (a unique one)");
  add_log_options(command, options.log);
  options.flags.add_to(command);
  command.examples =
      "spillway run --memory 2g -n 4 -- python3 worker.py\n"
      "spillway run -n 2 --off-heap 64m --summary -- spillway-sort in.txt out.txt";
  command.run = [&options] {
    const auto status = run_with_store(options);
    return status ? *status : finish(status.status());
  };
}

}  // namespace spillway::tools
