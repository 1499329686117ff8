#include "shm/report/notices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

#include "shm/os/mounts.hpp"
#include "shm/report/advice.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/wording.hpp"
#include "shm/store/statistics/failures.hpp"

namespace spillway::figures {
namespace {

using Notices = std::vector<std::string>;

// Damage and losses stay news for longer than a failed call, whose caller was told.
constexpr std::uint64_t kLossIsNewsForSeconds = 600;
constexpr std::size_t kNamesListed = 5;

bool is_news(std::optional<std::uint64_t> age_seconds) {
  return age_seconds && *age_seconds < kLossIsNewsForSeconds;
}

std::string listed(std::vector<std::string> items) {
  const std::size_t count = items.size();
  items.resize(std::min(count, kNamesListed));
  if (count > kNamesListed) items.push_back(fmt::format("and {} more", count - kNamesListed));
  return fmt::to_string(fmt::join(items, ", "));
}

std::string pid_of(const WorkerReport& worker) {
  return std::to_string(worker.local_pid.value_or(worker.pid));
}

void notice_processes(const StoreReport& report, Notices& found) {
  if (!report.coordinator_alive) {
    found.push_back(fmt::format(
        "The coordinator is dead, so nothing is spilled or reaped; gets, and puts that fit, "
        "still work. The store's user can adopt it with `{1}`, or {2} "
        "with `spillway stop --store {0}`.",
        report.store, restart_command(report),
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
                    pid_of(*holder), holder->command));
  }
  for (const WorkerReport& worker : report.workers) {
    if (!worker.stopped || !worker.holds_latch) continue;
    found.push_back(fmt::format(
        "Pid {} ({}) is stopped in the middle of changing a block, and holds the latch of a few "
        "names. Changes to those wait for it, and so may a flush or a stop. Continue or kill it; "
        "both are "
        "safe.",
        pid_of(worker), worker.command));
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
  // A refused put has a notice of its own, which says the same.
  const bool has_refused = std::ranges::any_of(report.failures, [&](const FailureReport& failure) {
    return failure.reason == "disk_full" &&
           failure.age_seconds <= disk.last_full_age_seconds.value_or(0) + 1;
  });
  if (disk.last_full_age_seconds.value_or(UINT64_MAX) < 60 && !has_refused) {
    found.push_back(fmt::format("The disk had no room for a block{}: {}",
                                ago(disk.last_full_age_seconds), disk.last_full));
  }
  if (is_news(disk.last_error_age_seconds)) {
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

std::string failure_notice(const FailureReport& failure, const StoreReport& report) {
  const bool is_attached = std::ranges::count(report.workers, failure.pid, &WorkerReport::pid) != 0;
  return fmt::format("{}: {}. The latest{}, in pid {} ({}){}: {}", failure_heading(failure),
                     failure.count, ago(failure.age_seconds), failure.pid, failure.command,
                     is_attached ? "" : ", which is not attached now", failure.message);
}

void notice_losses(const StoreReport& report, Notices& found) {
  if (is_news(report.last_drop_age_seconds)) {
    found.push_back(
        fmt::format("Blocks dropped: {}, evicted at a level with no disk. MEMORY_AND_DISK_SER "
                    "would keep them. The latest went{}.",
                    report.counters.drops, ago(report.last_drop_age_seconds)));
  }
  if (is_news(report.disk.last_eviction_age_seconds)) {
    found.push_back(fmt::format(
        "Blocks evicted from a full disk, and so lost: {}. The latest went{}. `spillway resize {} "
        "--spill-limit SIZE` allows more, if the volume has room.",
        report.counters.disk_evictions, ago(report.disk.last_eviction_age_seconds), report.store));
  }
  std::vector<const GroupReport*> losers;
  for (const auto* groups : {&report.emptied_groups, &report.groups}) {
    for (const GroupReport& group : *groups) {
      if (group.missing_blocks != 0 && is_news(group.last_loss_age_seconds))
        losers.push_back(&group);
    }
  }
  std::ranges::stable_sort(losers, std::greater(), &GroupReport::missing_blocks);
  std::vector<std::string> losses(losers.size());
  std::ranges::transform(losers, losses.begin(), [](const GroupReport* group) {
    return group->blocks == 0 ? fmt::format("'{}' all {}", group->name, group->missing_blocks)
                              : fmt::format("'{}' {} of {}", group->name, group->missing_blocks,
                                            group->missing_blocks + group->blocks);
  });
  if (!losses.empty()) found.push_back("Groups that have lost blocks: " + listed(losses) + ".");
}

struct Held {
  std::uint64_t sum = 0;
  std::uint64_t most = 0;  // Of one worker.
  std::string pids;
};

Held held_by_workers(const StoreReport& report, std::uint64_t WorkerReport::* bytes) {
  Held held;
  std::vector<std::string> pids;
  for (const WorkerReport& worker : report.workers) {
    if (!worker.alive || worker.*bytes == 0) continue;
    held.sum += worker.*bytes;
    held.most = std::max(held.most, worker.*bytes);
    pids.push_back(pid_of(worker));
  }
  held.pids = (pids.size() == 1 ? "pid " : "pids ") + listed(pids);
  return held;
}

// Small amounts of either come and go in any store that spills or replaces.
void notice_memory_outside_blocks(const StoreReport& report, Notices& found) {
  const Pool which =
      report.off_heap.backed > report.on_heap.backed ? Pool::kOffHeap : Pool::kOnHeap;
  const PoolReport& pool = pool_of(report, which);
  const Held removed = held_by_workers(report, &WorkerReport::removed_bytes);
  const std::uint64_t kept =
      std::min(removed.sum, report.on_heap.in_flight + report.off_heap.in_flight);
  if (kept > pool.unified / 4) {
    found.push_back(fmt::format(
        "Blocks that were replaced or removed still take {} of the pool, as they are in use in {}. "
        "Release a block's old value before its successor is put or read.",
        format_size(kept), removed.pids));
  }
  const Held copies = held_by_workers(report, &WorkerReport::private_bytes);
  if (copies.sum <= pool.unified / 8) return;
  const std::string remedy =
      copies.most <= pool.free
          ? "The pool has room now, so release them and get those blocks again, to share one copy "
            "unless their level is DISK_ONLY"
          : "To share one copy, release what fills the pool or enlarge it (" +
                way_to_enlarge(report, which, pool.unified - pool.free + copies.most) +
                "), and then get those blocks again";
  found.push_back(fmt::format(
      "Private copies of blocks that were not in the pool take {} outside it, in {}. {}.",
      format_size(copies.sum), copies.pids, remedy));
}

// The rates of a minute, and of all time, take long to show that.
void notice_fall_in_hits(const StoreReport& report, Notices& found) {
  constexpr std::uint64_t kEnoughToJudge = 20;
  const GetCounts& now = report.last_10_seconds;
  const GetCounts all = gets_of(report.counters);
  if (total(now) < kEnoughToJudge || total(all) < total(now) + kEnoughToJudge) return;
  const double before = static_cast<double>(all.memory_hits - now.memory_hits) /
                        static_cast<double>(total(all) - total(now));
  if (before < 0.5 || hit_rate(now) > before / 2) return;
  found.push_back(fmt::format(
      "The hit rate has fallen: {} of gets hit memory in the last 10 s, against {} before. {} came "
      "from disk, and {} missed.",
      percent(hit_rate(now).value_or(0)), percent(before), now.disk_hits, now.misses));
}

}  // namespace

std::string failure_heading(const FailureReport& failure) {
  return fmt::format("{} {} {}",
                     in_words(failure.operation, store::kOperationNames,
                              {"Puts", "Gets", "Requests of tasks", "Other calls"}),
                     store::is_refusal(failure) ? "refused" : "failed",
                     in_words(failure.reason, store::kReasonNames,
                              {"for lack of memory", "for lack of disk space", "at a limit",
                               "by timeout", "by an I/O error", "on damaged data"}));
}

std::string restart_command(const StoreReport& report) {
  return "spillway serve --store " + report.store + report.restart_flags;
}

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
  for (const FailureReport& failure : report.failures) {
    if (failure.current) found.push_back(failure_notice(failure, report));
  }
  notice_memory_outside_blocks(report, found);
  notice_fall_in_hits(report, found);
  notice_losses(report, found);
  if (std::string advice = advice_on_groups(report); !advice.empty())
    found.push_back(std::move(advice));
  return found;
}

}  // namespace spillway::figures
