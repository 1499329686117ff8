#include "tools/operator/status_view.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <tuple>
#include <vector>

#include "shm/report/advice.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/largest_groups.hpp"
#include "shm/report/notices.hpp"
#include "shm/report/printable.hpp"
#include "shm/report/wording.hpp"
#include "tools/terminal/text_table.hpp"

namespace spillway::tools {
namespace {

using Lines = std::vector<std::string>;
using std::to_string;

constexpr std::size_t kLabelWidth = 10;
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
  return fmt::format("{:<{}}{}", label, kLabelWidth, text);
}

Lines heading_lines(const StoreReport& report, const ViewOptions& options) {
  const std::string coordinator =
      (report.coordinator_alive ? "pid " : "") + coordinator_text(report);
  return {fmt::format("{}: up {}, coordinator {}, {} of shared memory, {}",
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
  return {{{'#', Ink::kBlue, "blocks", pool.storage_used - in_flight},
           {'+', Ink::kCyan, "unfinished or removed", in_flight},
           {'.', Ink::kFaint, "free", pool.free},
           {'=', Ink::kYellow, "tasks", pool.execution_used}}};
}

bool has_tasks(const PoolReport& pool) { return pool.active_tasks + pool.execution_used != 0; }

std::string pool_bar(const PoolReport& pool, const ViewOptions& options) {
  const auto cells = [&](std::uint64_t bytes) {
    return std::min<std::size_t>(kBarCells, (bytes * kBarCells + pool.unified / 2) / pool.unified);
  };
  const BarParts parts = bar_parts(pool);
  const std::size_t region = has_tasks(pool) ? cells(pool.storage_region) : SIZE_MAX;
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
    return fmt::format("{} {} {}", inked(std::string(1, part.mark), part.ink, options), part.name,
                       format_size(part.bytes));
  };
  Lines lines{labelled(name, pool_bar(pool, options) + " " + format_size(pool.unified)),
              labelled("", key(parts[0]) + "   " + key(parts[2]) +
                               (parts[1].bytes == 0 ? "" : "   " + key(parts[1])))};
  if (!pool.given) {
    lines.push_back(labelled("", "sizes itself: it takes " + format_size(pool.backed) +
                                     " now, and that limit follows what the machine can spare"));
  } else if (*pool.given < pool.unified) {
    lines.push_back(labelled("", "shrinks to " + format_size(*pool.given) + " as soon as it can"));
  }
  if (has_tasks(pool)) {
    lines.push_back(
        labelled("", fmt::format("{}, {} active   | tasks cannot evict the first {}", key(parts[3]),
                                 pool.active_tasks, format_size(pool.storage_region))));
  }
  return lines;
}

// Breaks at spaces only, and counts bytes, which errs on the narrow side.
Lines wrapped(std::string text, std::size_t indent, const ViewOptions& options) {
  const std::size_t width = options.screen ? options.screen->columns : std::string::npos;
  Lines lines;
  while (text.size() > width) {
    std::size_t space = text.rfind(' ', width);
    if (space == std::string::npos || space < indent) space = text.find(' ', indent);
    if (space == std::string::npos) break;
    lines.push_back(text.substr(0, space));
    text.replace(0, space + 1, indent, ' ');
  }
  lines.push_back(text);
  return lines;
}

std::string hit_rate_text(const StoreReport& report) {
  const auto minute = figures::hit_rate(report.last_minute);
  if (!minute) return "no gets in the last minute";
  const auto now = figures::hit_rate(report.last_10_seconds);
  return fmt::format("{} from memory in the last minute; {} in the last 10 s",
                     figures::percent(*minute), now ? figures::percent(*now) : "no gets");
}

Lines hit_lines(const StoreReport& report, const ViewOptions& options) {
  const CounterReport& counters = report.counters;
  Lines lines{
      labelled("Hit rate", hit_rate_text(report)),
      labelled("Gets", fmt::format("{} memory hits, {} disk hits, {} misses since the start",
                                   counters.memory_hits, counters.disk_hits, counters.misses))};
  if (report.sizing.curve.empty()) return lines;
  const std::string advice = report::printable(figures::advice_on_memory(report));
  append(lines, wrapped(labelled("Sizing", advice), kLabelWidth, options));
  return lines;
}

// Those that no longer have a notice.
Lines past_failure_lines(const StoreReport& report) {
  Lines lines;
  for (const FailureReport& failure : report.failures) {
    if (failure.current) continue;
    lines.push_back(labelled(
        lines.empty() ? "Earlier" : "",
        fmt::format("{}: {}, the latest{}; --json has why", figures::failure_heading(failure),
                    failure.count, figures::ago(failure.age_seconds))));
  }
  return lines;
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
  const std::string limit = disk.limit_bytes ? " of " + format_size(disk.limit_bytes) : "";
  const std::string expired =
      counters.expirations ? fmt::format(", {} expired", counters.expirations) : "";
  const std::uint64_t failed = disk.write_errors + disk.read_errors;
  const std::string errors = failed ? fmt::format("; {} errors", failed) : "";
  std::string when_full = disk.when_full == "evict" ? ", evicts when full" : "";
  if (counters.disk_evictions) when_full += fmt::format(", {} evicted", counters.disk_evictions);
  return {labelled("Blocks", fmt::format("{}; {} put, {} evicted, {} dropped, {} refused{}",
                                         report.blocks, counters.puts, counters.evictions,
                                         counters.drops, counters.refusals, expired)),
          labelled("Index", fmt::format("{} beside the pool, and can grow to list {} blocks",
                                        format_size(report.control_bytes), report.most_blocks)),
          labelled("Disk",
                   fmt::format("{}{}{}; {}, {}{}; {} writes pending{}",
                               format_size(disk.used_bytes), limit, when_full,
                               report::printable(disk.backend), disk.direct ? "direct" : "buffered",
                               disk.compress ? ", compressed" : "", disk.pending_writes, errors)),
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
                         rate(figures::total(figures::gets_of(now.counters)),
                              figures::total(figures::gets_of(earlier.counters))),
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

Lines notice_lines(const StoreReport& report, const ViewOptions& options) {
  Lines notices = figures::notices(report);
  if (auto stuck = stuck_lock_notice(report, options.earlier)) {
    notices.insert(notices.begin(), *stuck);
  }
  Lines lines;
  for (const std::string& notice : notices) {
    for (const std::string& line : wrapped("! " + report::printable(notice), 2, options)) {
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

std::size_t groups_in(const StoreReport& report) {
  return report.groups.size() + report.emptied_groups.size();
}

Lines group_lines(const StoreReport& report, std::size_t rows, const ViewOptions& options) {
  constexpr auto kLeft = TextTable::Align::kLeft;
  TextTable table({{"GROUP", kLeft},
                   {"LEVEL", kLeft},
                   {"CACHED"},
                   {"FRACTION"},
                   {"LOST"},
                   {"IN MEMORY"},
                   {"ON DISK"},
                   {"MEMORY HITS"},
                   {"DISK HITS"}});
  for (const GroupReport& group : report::largest_groups(report, rows)) {
    table.add_row({group.name.empty() ? "(no group)" : abridged(group.name, kNameCharacters),
                   std::string(traits(group.level).name),
                   fmt::format("{}/{}", group.cached_blocks, figures::wanted_blocks(group)),
                   figures::percent(figures::fraction_cached(group)), to_string(group.lost_blocks),
                   format_size(group.memory_bytes), format_size(group.disk_bytes),
                   to_string(group.memory_hits), to_string(group.disk_hits)});
  }
  return table_lines(table, groups_in(report), "groups", options);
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
      std::min(groups_in(report), rows - std::min(rows / 2, report.workers.size()));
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
  const bool has_named_pools = figures::has_named_pools(report);
  append(lines, pool_lines(has_named_pools ? "On-heap" : "Pool", report.on_heap, options));
  if (has_named_pools) append(lines, pool_lines("Off-heap", report.off_heap, options));
  append(lines, hit_lines(report, options));
  append(lines, traffic_lines(report));
  append(lines, past_failure_lines(report));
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
  if (!options.screen && !report.workers.empty()) {
    lines.push_back(
        inked("Pinned: blocks in use. Unsealed: being written. Execution: tasks' working "
              "memory. Private: copies outside the pool.",
              Ink::kFaint, options));
  }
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
