#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "shm/report/printable.hpp"
#include "tools/bench/latency.hpp"
#include "tools/commands/bench/spill_output.hpp"

namespace spillway::bench {
namespace {

std::string time_text(std::uint64_t ns) {
  const auto time = static_cast<double>(ns);
  if (ns < 1'000) return fmt::format("{} ns", ns);
  if (ns < 1'000'000) return fmt::format("{:.1f} us", time / 1e3);
  if (ns < 1'000'000'000) return fmt::format("{:.1f} ms", time / 1e6);
  return fmt::format("{:.2f} s", time / 1e9);
}

std::string transfer_line(std::string_view phase, const Transfer& transfer) {
  return fmt::format("{:<22}{:>10.1f}{:>12}{:>9.2f}{:>11.2f}  {}\n", phase, transfer.rate(),
                     format_size(transfer.bytes), seconds(transfer.elapsed),
                     transfer.seconds_per_gib(transfer.coordinator_cpu + transfer.reader_cpu),
                     transfer.reached_device() ? "yes" : "no");
}

std::string latency_line(std::string_view what, const LatencyReport& latency) {
  return fmt::format("{:<22}{:>10}{:>10}{:>10}{:>10}{:>10}\n", what,
                     time_text(figures::percentile_ns(latency, 500).value_or(0)),
                     time_text(figures::percentile_ns(latency, 990).value_or(0)),
                     time_text(figures::percentile_ns(latency, 999).value_or(0)),
                     time_text(latency.max_ns), latency.count);
}

// One bar for each doubling.
std::string histogram_text(std::string_view title, const LatencyReport& latency) {
  constexpr std::uint64_t kLongestBar = 50;
  if (latency.buckets.empty()) return "";
  std::map<std::uint64_t, std::uint64_t> counts;
  std::uint64_t most = 1;
  for (const LatencyReport::Bucket& bucket : latency.buckets) {
    most = std::max(most, counts[std::bit_ceil(bucket.upper_ns)] += bucket.count);
  }
  std::string text = fmt::format("\n{}\n", title);
  const std::uint64_t last = counts.rbegin()->first;
  for (std::uint64_t bound = counts.begin()->first; bound <= last; bound *= 2) {
    const std::string bar((counts[bound] * kLongestBar + most - 1) / most, '#');
    text += fmt::format("  up to {:>9}{:>10}{}{}\n", time_text(bound), counts[bound],
                        bar.empty() ? "" : "  ", bar);
  }
  return text;
}

std::string setup_text(const SpillWork& work, const SpillOutcome& outcome) {
  std::string text = fmt::format(
      "Blocks of {} through a pool of {}, {} worker{}; {}, {}{}\n", format_size(work.block_size),
      format_size(outcome.pool), work.workers, work.workers == 1 ? "" : "s", outcome.disk.backend,
      outcome.disk.direct ? "direct" : "buffered", outcome.disk.compress ? ", compressed" : "");
  for (const std::string& directory : outcome.disk.directories) {
    text += fmt::format("Spilled to {}\n", report::printable(directory));
  }
  return text;
}

std::string throughput_text(const SpillOutcome& outcome) {
  std::string text = fmt::format("\n{:<22}{:>10}{:>12}{:>9}{:>11}  {}\n", "", "MiB/s", "moved",
                                 "seconds", "CPU s/GiB", "reached the device");
  text += transfer_line("Spill", outcome.spill);
  if (outcome.restore) text += transfer_line("Restore with prefetch", *outcome.restore);
  if (outcome.random_gets) text += transfer_line("Random gets", *outcome.random_gets);
  return text + fmt::format(
                    "\n{:.1f} blocks per submission. Workers put {:.1f} MiB/s. The spill's time "
                    "includes {:.2f} s of sync.\nCPU time is the coordinator's and the readers'.\n",
                    outcome.blocks_per_submission, outcome.put_rate, seconds(outcome.sync_time));
}

std::string latencies_text(const SpillOutcome& outcome) {
  std::string text = fmt::format("\n{:<22}{:>10}{:>10}{:>10}{:>10}{:>10}\n", "Latency", "p50",
                                 "p99", "p99.9", "max", "samples");
  text += latency_line("Write", outcome.spill.latency);
  if (outcome.restore) text += latency_line("Restore with prefetch", outcome.restore->latency);
  if (outcome.random_gets) text += latency_line("Restore at random", outcome.random_gets->latency);
  text += latency_line("Put stalled", outcome.put_stall);
  text += latency_line("Put into a full pool", outcome.put);
  text += latency_line("Put into an empty pool", outcome.empty_pool_put);
  text += histogram_text("Write latency", outcome.spill.latency);
  if (outcome.restore) text += histogram_text("Restore latency", outcome.restore->latency);
  return text + histogram_text("Time a put was stalled", outcome.put_stall);
}

}  // namespace

std::string spill_text(const SpillWork& work, const SpillOutcome& outcome) {
  return setup_text(work, outcome) + throughput_text(outcome) + latencies_text(outcome);
}

}  // namespace spillway::bench
