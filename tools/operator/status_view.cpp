#include "tools/operator/status_view.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <tuple>
#include <vector>

#include "shm/report/figures.hpp"
#include "shm/report/largest_groups.hpp"
#include "shm/report/notices.hpp"
#include "shm/report/printable.hpp"
#include "tools/terminal/carve_up_text.hpp"
#include "tools/terminal/text_table.hpp"

namespace spillway::tools {
namespace {

using Lines = std::vector<std::string>;
using std::to_string;

constexpr std::size_t kBarCells = 56;
constexpr std::size_t kGroupsShown = 20;
constexpr std::size_t kNameCharacters = 41;

enum class Ink : std::uint8_t { kBold = 1, kFaint = 2, kYellow = 33, kBlue = 34, kCyan = 36 };

std::string inked(const std::string& text, Ink ink, const ViewOptions& options) {
  return options.colour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text) : text;
}

void append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

std::string labelled(std::string_view label, const std::string& text) {
  return fmt::format("{:<10}{}", label, text);
}

Lines heading_lines(const StoreReport& report, const ViewOptions& options) {
  const std::string coordinator =
      (report.coordinator_alive ? "pid " : "") + coordinator_text(report);
  return {fmt::format("{}: up {}, coordinator {}, segment {}, {}",
                      inked(report::printable(report.store), Ink::kBold, options),
                      format_duration(static_cast<double>(report.uptime_seconds)), coordinator,
                      format_size(report.segment_bytes),
                      report.huge_pages ? "huge pages" : "no huge pages")};
}

struct BarPart {
  char mark;
  Ink ink;
  const char* name;
  std::uint64_t bytes;
};
using BarParts = std::array<BarPart, 4>;

// Storage grows from the left and execution from the right, as in the usual picture of Spark's.
BarParts bar_parts(const PoolReport& pool) {
  const std::uint64_t in_flight = std::min(pool.in_flight, pool.storage_used);
  return {{{'#', Ink::kBlue, "storage", pool.storage_used - in_flight},
           {'+', Ink::kCyan, "in flight", in_flight},
           {'.', Ink::kFaint, "free", pool.free},
           {'=', Ink::kYellow, "execution", pool.execution_used}}};
}

std::string pool_bar(const PoolReport& pool, const ViewOptions& options) {
  const auto cells = [&](std::uint64_t bytes) {
    return std::min<std::size_t>(kBarCells, (bytes * kBarCells + pool.unified / 2) / pool.unified);
  };
  const BarParts parts = bar_parts(pool);
  const std::size_t region = cells(pool.storage_region);
  std::string bar = region == 0 ? "[|" : "[";
  std::size_t cell = 0;
  std::uint64_t so_far = 0;
  for (const BarPart& part : parts) {
    so_far += part.bytes;
    // Figures read a transaction apart need not add up, so the last part takes what is left.
    const std::size_t end = &part == &parts.back() ? kBarCells : cells(so_far);
    while (cell < end) {
      bar += inked(std::string(1, part.mark), part.ink, options);
      if (++cell == region) bar += '|';
    }
  }
  return bar + "]";
}

Lines pool_lines(const char* name, const PoolReport& pool, const ViewOptions& options) {
  if (pool.unified == 0) return {};
  const BarParts parts = bar_parts(pool);
  const auto key = [&](const BarPart& part) {
    return fmt::format("{} {} {:<11}", inked(std::string(1, part.mark), part.ink, options),
                       part.name, format_size(part.bytes));
  };
  return {labelled(name, pool_bar(pool, options) + " " + format_size(pool.unified)),
          labelled("", key(parts[0]) + key(parts[1]) + ". free " + format_size(pool.free)),
          labelled("", fmt::format("{}| protected {:<11}active tasks {}", key(parts[3]),
                                   format_size(pool.storage_region), pool.active_tasks))};
}

std::uint64_t gets_of(const CounterReport& counters) {
  return counters.memory_hits + counters.disk_hits + counters.misses;
}

std::string transfer_text(std::uint64_t blocks, std::uint64_t bytes, std::uint64_t busy_ns,
                          const LatencyReport& latency) {
  std::string text = fmt::format("{} in {} blocks", format_size(bytes), blocks);
  if (busy_ns > 0) {
    const double rate = 1e9 * static_cast<double>(bytes) / static_cast<double>(busy_ns);
    text += " at " + format_size(static_cast<std::uint64_t>(rate)) + "/s";
  }
  for (const std::uint64_t rank : {50, 99}) {
    if (const auto ns = figures::percentile_ns(latency, 10 * rank)) {
      text += fmt::format(", p{} {}", rank, format_duration(static_cast<double>(*ns) / 1e9));
    }
  }
  return text;
}

Lines traffic_lines(const StoreReport& report) {
  const CounterReport& counters = report.counters;
  const DiskReport& disk = report.disk;
  const std::uint64_t gets = gets_of(counters);
  const std::string hit_rate = gets ? fmt::format(" ({}%)", 100 * counters.memory_hits / gets) : "";
  const std::string limit = disk.limit_bytes ? " of " + format_size(disk.limit_bytes) : "";
  const std::string expired =
      counters.expirations ? fmt::format(", {} expired", counters.expirations) : "";
  std::string when_full = disk.when_full == "evict" ? ", evicts when full" : "";
  if (counters.disk_evictions) when_full += fmt::format(", {} evicted", counters.disk_evictions);
  return {labelled("Blocks", fmt::format("{}; {} put, {} evicted, {} dropped, {} refused{}",
                                         report.blocks, counters.puts, counters.evictions,
                                         counters.drops, counters.refusals, expired)),
          labelled("Directory", directory_text(report)),
          labelled("Gets",
                   fmt::format("{} memory hits{}, {} disk hits, {} misses", counters.memory_hits,
                               hit_rate, counters.disk_hits, counters.misses)),
          labelled("Disk",
                   fmt::format("{}{}{}; {}, {}{}; {} writes pending", format_size(disk.used_bytes),
                               limit, when_full, report::printable(disk.backend),
                               disk.direct ? "direct" : "buffered",
                               disk.compress ? ", compressed" : "", disk.pending_writes)),
          labelled("Spilled", transfer_text(disk.spilled_blocks, disk.spilled_bytes,
                                            disk.write_busy_ns, disk.write_latency)),
          labelled("Restored", transfer_text(disk.restored_blocks, disk.restored_bytes,
                                             disk.read_busy_ns, disk.restore_latency))};
}

std::string persistence_line(const StoreReport& store) {
  const PersistenceReport& persistence = store.persistence;
  if (store.read_only)
    return labelled("Kept in", report::printable(persistence.directory) + "; read-only");
  const double lag = static_cast<double>(persistence.unsaved_ms) / 1000;
  return labelled("Kept in", report::printable(persistence.directory) +
                                 (persistence.unsaved_ms == 0
                                      ? "; all is saved"
                                      : fmt::format("; the last {:.1f} s are not saved", lag)));
}

std::string rates_line(const StoreReport& now, const StoreReport& earlier, double seconds) {
  // A counter can fall, when a dead worker's transaction is rolled back.
  const auto rate = [&](std::uint64_t to, std::uint64_t from) {
    return static_cast<std::uint64_t>(static_cast<double>(to - std::min(to, from)) / seconds);
  };
  return labelled(
      "Now", fmt::format("{} puts/s, {} gets/s, spilling {}/s, restoring {}/s",
                         rate(now.counters.puts, earlier.counters.puts),
                         rate(gets_of(now.counters), gets_of(earlier.counters)),
                         format_size(rate(now.disk.spilled_bytes, earlier.disk.spilled_bytes)),
                         format_size(rate(now.disk.restored_bytes, earlier.disk.restored_bytes))));
}

std::optional<std::string> stuck_lock_notice(const StoreReport& now, const StoreReport* earlier) {
  if (!now.lock_holder_pid || earlier == nullptr) return std::nullopt;
  if (figures::stopped_lock_holder(now) != nullptr) return std::nullopt;  // It has its notice.
  if (earlier->lock_holder_pid != now.lock_holder_pid) return std::nullopt;
  if (earlier->counters.puts != now.counters.puts) return std::nullopt;
  const auto holder = std::ranges::find(now.workers, *now.lock_holder_pid, &WorkerReport::pid);
  return fmt::format(
      "Pid {}{} holds the lock and no put gets through. If it is stopped, continue or kill it.",
      *now.lock_holder_pid, holder == now.workers.end() ? "" : " (" + holder->command + ")");
}

// Breaks at spaces only, and counts bytes, which errs on the narrow side.
Lines wrapped(std::string text, std::size_t width) {
  constexpr std::size_t kIndent = 2;
  Lines lines;
  while (text.size() > width) {
    std::size_t space = text.rfind(' ', width);
    if (space == std::string::npos || space < kIndent) space = text.find(' ', kIndent);
    if (space == std::string::npos) break;
    lines.push_back(text.substr(0, space));
    text.replace(0, space + 1, kIndent, ' ');
  }
  lines.push_back(text);
  return lines;
}

Lines notice_lines(const StoreReport& report, const ViewOptions& options) {
  Lines notices = figures::notices(report);
  if (auto stuck = stuck_lock_notice(report, options.earlier)) {
    notices.insert(notices.begin(), *stuck);
  }
  Lines lines;
  for (const std::string& notice : notices) {
    const std::size_t width = options.screen ? options.screen->columns : std::string::npos;
    for (const std::string& line : wrapped("! " + report::printable(notice), width)) {
      lines.push_back(inked(line, Ink::kYellow, options));
    }
  }
  return lines;
}

// `left_out` follows the table if it lacks some of the `total` rows.
Lines table_lines(const TextTable& table, std::size_t total, const char* left_out,
                  const ViewOptions& options) {
  if (total == 0) return {};
  Lines lines = table.lines();
  lines.front() = inked(lines.front(), Ink::kBold, options);
  if (const std::size_t shown = lines.size() - 1; shown < total) {
    lines.push_back(fmt::format("and {} more {}; --json has all", total - shown, left_out));
  }
  lines.insert(lines.begin(), "");
  return lines;
}

Lines group_lines(const StoreReport& report, std::size_t rows, const ViewOptions& options) {
  constexpr auto kLeft = TextTable::Align::kLeft;
  TextTable table({{"GROUP", kLeft},
                   {"LEVEL", kLeft},
                   {"CACHED"},
                   {"FRACTION"},
                   {"LOST"},
                   {"IN MEMORY"},
                   {"ON DISK"}});
  for (const GroupReport& group : report::largest_groups(report, rows)) {
    // Rounded down, so that 100% means all.
    const auto percent = static_cast<int>(100 * figures::fraction_cached(group) + 1e-9);
    table.add_row(
        {group.name.empty() ? "(no group)" : abridged(group.name, kNameCharacters),
         std::string(traits(group.level).name),
         fmt::format("{}/{}", group.cached_blocks, std::max(group.blocks, group.expected_blocks)),
         to_string(percent) + "%", to_string(group.lost_blocks), format_size(group.memory_bytes),
         format_size(group.disk_bytes)});
  }
  return table_lines(table, report.groups.size(), "groups", options);
}

std::string worker_state(const WorkerReport& worker) {
  if (!worker.alive) return "dead";
  if (worker.stopped) return "stopped";
  return worker.waiting_for.empty() ? "attached" : "waits for " + worker.waiting_for;
}

// In brackets, the pid of another namespace, which is the one in messages.
std::string pid_text(const WorkerReport& worker) {
  if (worker.local_pid == worker.pid) return to_string(worker.pid);
  return (worker.local_pid ? to_string(*worker.local_pid) + " [" : "[") + to_string(worker.pid) +
         "]";
}

Lines worker_lines(const StoreReport& report, std::size_t rows, const ViewOptions& options) {
  std::vector<WorkerReport> workers = report.workers;
  const auto holdings = [](const WorkerReport& worker) {
    return std::tuple(worker.pinned_bytes + worker.unsealed_bytes + worker.execution_bytes,
                      worker.private_bytes, worker.pins, ~worker.slot);
  };
  std::ranges::sort(workers, std::greater(), holdings);
  workers.resize(std::min(rows, workers.size()));
  constexpr auto kLeft = TextTable::Align::kLeft;
  TextTable table({{"PID"},
                   {"PINS"},
                   {"PINNED"},
                   {"UNSEALED"},
                   {"TASKS"},
                   {"EXECUTION"},
                   {"PRIVATE"},
                   {"WAITS"},
                   {"STATE", kLeft},
                   {"COMMAND", kLeft}});
  for (const WorkerReport& worker : workers) {
    table.add_row({pid_text(worker), to_string(worker.pins), format_size(worker.pinned_bytes),
                   format_size(worker.unsealed_bytes), to_string(worker.tasks),
                   format_size(worker.execution_bytes), format_size(worker.private_bytes),
                   to_string(worker.waits), worker_state(worker), worker.command});
  }
  return table_lines(table, report.workers.size(), "workers", options);
}

struct TableRows {
  std::size_t groups;
  std::size_t workers;
};

// Each table may have half of the lines that are left, and what the other does not need.
TableRows share_rows(const StoreReport& report, std::size_t lines_left) {
  constexpr std::size_t kFrames = 6;  // Two tables, each with a gap, headings and a last line.
  const std::size_t rows = std::max(lines_left, kFrames + 2) - kFrames;
  const std::size_t groups =
      std::min(report.groups.size(), rows - std::min(rows / 2, report.workers.size()));
  return {groups, rows - groups};
}

}  // namespace

std::string coordinator_text(const StoreReport& report) {
  if (!report.coordinator_alive) return "dead";
  return to_string(report.coordinator_pid) + (report.coordinator_stopped ? " (stopped)" : "");
}

std::string status_view(const StoreReport& report, const ViewOptions& options) {
  Lines lines = heading_lines(report, options);
  append(lines, notice_lines(report, options));
  lines.emplace_back();
  append(lines, pool_lines("On-heap", report.on_heap, options));
  append(lines, pool_lines("Off-heap", report.off_heap, options));
  append(lines, traffic_lines(report));
  if (!report.persistence.directory.empty()) lines.push_back(persistence_line(report));
  if (options.earlier != nullptr && options.seconds_since > 0) {
    lines.push_back(rates_line(report, *options.earlier, options.seconds_since));
  }

  const std::size_t height = options.screen ? options.screen->rows : SIZE_MAX;
  const TableRows rows = options.screen
                             ? share_rows(report, height - std::min(height, lines.size()))
                             : TableRows{kGroupsShown, report.workers.size()};
  append(lines, group_lines(report, rows.groups, options));
  append(lines, worker_lines(report, rows.workers, options));
  lines.resize(std::min(height, lines.size()));

  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

bool output_takes_colour() {
  const char* declined = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (declined == nullptr || *declined == '\0') &&
         terminal != nullptr && std::string_view(terminal) != "dumb";
}

}  // namespace spillway::tools
