#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "tools/cli/store_flags.hpp"
#include "tools/commands/bench/options.hpp"
#include "tools/commands/bench/spill_output.hpp"
#include "tools/commands/bench/subcommands.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::bench {
namespace {

struct SpillOptions {
  tools::StoreFlags store;
  SpillWork work;
  Timeout duration = {};
  std::vector<std::string> skipped;
  bool json = false;
};

// On a terminal one line that rewrites itself and goes; in a log a line every few seconds.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (terminal_) std::fputs(kEraseLine, stderr);
  }

  void show(std::string_view phase, std::uint64_t bytes, Duration elapsed) {
    if (!terminal_ && Clock::now() - shown_ < std::chrono::seconds(5)) return;
    shown_ = Clock::now();
    fmt::print(stderr, "{}{}: {} in {:.1f} s, {:.0f} MiB/s{}", terminal_ ? kEraseLine : "", phase,
               format_size(bytes), seconds(elapsed), mib_per_second(bytes, elapsed),
               terminal_ ? "" : "\n");
  }

 private:
  static constexpr const char* kEraseLine = "\r\x1b[K";

  bool terminal_ = isatty(STDERR_FILENO) == 1;
  Clock::time_point shown_ = Clock::now();
};

SpillOutcome measure_with_progress(SpillWork work) {
  ProgressLine progress;
  work.on_progress = std::bind_front(&ProgressLine::show, &progress);
  return measure_spill(work);
}

void run_spill(const SpillOptions& options) {
  SpillWork work = options.work;
  work.store = options.store.resolve().value();
  work.duration = options.duration;
  work.restore = std::ranges::count(options.skipped, "restore") == 0;
  work.random_gets = std::ranges::count(options.skipped, "random") == 0;
  const SpillOutcome outcome = measure_with_progress(work);
  tools::print(options.json ? spill_json(work, outcome) : spill_text(work, outcome))
      .throw_if_error();
}

}  // namespace

void add_spill(tools::Command& bench) {
  tools::Command& command = bench.subcommand(
      "spill", "Qualify a disk: put into a full pool (256m by default), then read it all back");
  auto& options = command.state<SpillOptions>();
  amount_option(command, "--block-size", options.work.block_size, "Size of each block (1m)");
  amount_option(command, "--total", options.work.total,
                "How much to put into the full pool (four times the pool)");
  duration_option(command, options.duration,
                  "Put for this long instead, keeping the last eight pools' worth");
  amount_option(command, "--rate", options.work.rate,
                "Bytes per second that the workers offer together (no limit)");
  command.count_option("--workers", options.work.workers, "Worker processes (1)", 1, 1024);
  choices_option(command, "--skip", "Leave out these ways of reading back", {"restore", "random"},
                 options.skipped);
  command.json_option(options.json);
  options.store.add_to(command);
  command.examples =
      "spillway bench spill --spill-dir /mnt/scratch --block-size 4m --total 4g\n"
      "spillway bench spill --block-size 64k --rate 100m --duration 30s --json";
  command.run = [&options] { return run_to_exit_status([&] { run_spill(options); }); };
}

}  // namespace spillway::bench
