#include "shm/report/notices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "shm/os/mounts.hpp"
#include "shm/store/failures.hpp"

namespace spillway::figures {
namespace {

using Notices = std::vector<std::string>;

// " 3 min ago", or nothing if the age is not known.
std::string ago(std::optional<std::uint64_t> seconds) {
  if (!seconds) return {};
  constexpr std::array<std::pair<std::uint64_t, const char*>, 3> kUnits{
      {{86400, "d"}, {3600, "h"}, {60, "min"}}};
  for (const auto& [scale, unit] : kUnits) {
    if (*seconds >= 2 * scale) return fmt::format(" {} {} ago", *seconds / scale, unit);
  }
  return fmt::format(" {} s ago", *seconds);
}

void notice_processes(const StoreReport& report, Notices& found) {
  if (!report.coordinator_alive) {
    found.push_back(fmt::format(
        "The coordinator is dead, so nothing is spilled or reaped; gets, and puts that fit, "
        "still work. The store's user can adopt it with `spillway serve --store {0}{1}`, or {2} "
        "with `spillway stop --store {0}`.",
        report.store, report.restart_flags,
        report.persistence.directory.empty() ? "remove it and its blocks" : "flush and close it"));
  }
  if (report.coordinator_stopped) {
    found.push_back(
        fmt::format("The coordinator, pid {}, is stopped by a signal or a debugger, so nothing is "
                    "spilled or reaped. Continue it.",
                    report.coordinator_pid));
  }
  if (const WorkerReport* holder = stopped_lock_holder(report)) {
    found.push_back(
        fmt::format("Pid {} ({}) is stopped and holds the lock, so no put gets through. Continue "
                    "or kill it; both are safe.",
                    holder->local_pid.value_or(holder->pid), holder->command));
  }
}

void notice_disk(const StoreReport& report, Notices& found) {
  const DiskReport& disk = report.disk;
  if (!report.persistence.error.empty()) {
    found.push_back("Changes cannot be saved, and a reboot would lose them: " +
                    report.persistence.error);
  }
  if (report.read_only) {
    found.push_back(
        fmt::format("The store is read-only, as {} could not be written when it was opened. Saved "
                    "blocks cannot "
                    "be added, replaced or removed.",
                    report.persistence.directory));
  }
  if (std::string notice = volatile_directory_notice(report); !notice.empty())
    found.push_back(std::move(notice));
  if (!report.persistence.damage.empty())
    found.push_back("On opening, " + report.persistence.damage + ".");
  if (disk.failed_directories > 0) {
    found.push_back(
        fmt::format("Spill directories out of use: {} of {}. The coordinator's log says why.",
                    disk.failed_directories, disk.directories.size()));
  }
  if (!disk.last_error.empty()) {
    found.push_back(fmt::format("Disk errors: {} writing, {} reading. The latest{}: {}",
                                disk.write_errors, disk.read_errors,
                                ago(disk.last_error_age_seconds), disk.last_error));
  }
}

// `words` are in the order of `names`.
template <std::size_t kCount>
std::string_view in_words(std::string_view name, const std::array<std::string_view, kCount>& names,
                          const std::array<std::string_view, kCount>& words) {
  const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  return index < kCount ? words[index] : name;
}

std::string failure_notice(const FailureReport& failure) {
  return fmt::format("{} {} {}: {}. The latest{}, in pid {} ({}): {}",
                     in_words(failure.operation, store::kOperationNames,
                              {"Puts", "Gets", "Requests of tasks", "Other calls"}),
                     store::is_refusal(failure) ? "refused" : "failed",
                     in_words(failure.reason, store::kReasonNames,
                              {"for lack of memory", "for lack of disk space", "at a limit",
                               "by timeout", "by an I/O error", "on damaged data"}),
                     failure.count, ago(failure.age_seconds), failure.pid, failure.command,
                     failure.message);
}

std::string drops_notice(const StoreReport& report) {
  std::string text = fmt::format(
      "Blocks dropped: {}, evicted at a level with no disk. MEMORY_AND_DISK_SER would keep them.",
      report.counters.drops);
  if (report.last_drop_age_seconds)
    text += " The latest went" + ago(report.last_drop_age_seconds) + ".";
  if (!report.lost_groups.empty())
    text += fmt::format(" Groups with none left include {}.", fmt::join(report.lost_groups, ", "));
  return text;
}

// Blocks keep pushing each other out before they are read again, which a group would stop. That
// is no news to a store in which one group already holds most of the memory.
bool would_gain_from_a_group(const StoreReport& report) {
  constexpr std::uint64_t kEnoughToJudge = 100;
  const CounterReport& counters = report.counters;
  const std::uint64_t not_in_memory = counters.disk_hits + counters.misses;
  if (std::min(counters.evictions, not_in_memory) < kEnoughToJudge) return false;
  if (std::min(counters.evictions, not_in_memory) <= counters.memory_hits) return false;
  const std::uint64_t stored = report.on_heap.storage_used + report.off_heap.storage_used;
  return std::ranges::none_of(report.groups, [&](const GroupReport& group) {
    return !group.name.empty() && group.memory_bytes > stored / 2;
  });
}

std::string group_advice(const CounterReport& counters) {
  const std::uint64_t gets = counters.memory_hits + counters.disk_hits + counters.misses;
  return fmt::format(
      "Only {}% of gets hit memory, after {} evictions. Put blocks that are read in rounds in one "
      "group (--group): a block never evicts its own group, so what fits stays in memory.",
      100 * counters.memory_hits / gets, counters.evictions);
}

}  // namespace

std::string volatile_directory_notice(const StoreReport& report) {
  if (report.persistence.directory.empty()) return {};
  const auto found = std::ranges::find_if(report.disk.directories, os::is_kept_in_memory);
  if (found == report.disk.directories.end()) return {};
  return fmt::format(
      "{} is on a file system in memory, so a reboot loses the store, flushed or not. Stop it, and "
      "move that to a disk.",
      *found);
}

const WorkerReport* stopped_lock_holder(const StoreReport& report) {
  const auto holder = std::ranges::find_if(report.workers, [&](const WorkerReport& worker) {
    return worker.stopped && worker.pid == report.lock_holder_pid;
  });
  return holder == report.workers.end() ? nullptr : &*holder;
}

std::vector<std::string> notices(const StoreReport& report) {
  Notices found;
  notice_processes(report, found);
  notice_disk(report, found);
  for (const FailureReport& failure : report.failures) found.push_back(failure_notice(failure));
  if (report.counters.drops > 0) found.push_back(drops_notice(report));
  if (would_gain_from_a_group(report)) found.push_back(group_advice(report.counters));
  return found;
}

}  // namespace spillway::figures
