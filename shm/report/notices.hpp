#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "spillway/report.hpp"

namespace spillway::figures {

// Blocks keep pushing each other out before they are read again, which a group would stop. That
// is no news to a store in which one group already holds most of the memory.
inline bool would_gain_from_a_group(const StoreReport& report) {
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

// What an operator should know of, the most urgent first. They may quote users' text.
inline std::vector<std::string> notices(const StoreReport& report) {
  using std::to_string;
  const CounterReport& counters = report.counters;
  const DiskReport& disk = report.disk;
  std::vector<std::string> found;
  if (!report.coordinator_alive) {
    found.push_back(
        "The coordinator is dead, so nothing is spilled, restored or reaped; blocks in memory "
        "still work. Adopt the store with `spillway serve --store " +
        report.store + report.restart_flags +
        (report.persistence.directory.empty() ? "`, or remove" : "`, or flush and close") +
        " it with `spillway stop --store " + report.store + "`.");
  }
  if (!report.persistence.error.empty())
    found.push_back("Changes cannot be saved, and a reboot would lose them: " +
                    report.persistence.error);
  if (!report.persistence.damage.empty())
    found.push_back("On opening, " + report.persistence.damage + ".");
  if (disk.failed_directories > 0) {
    found.push_back("Spill directories out of use: " + to_string(disk.failed_directories) + " of " +
                    to_string(disk.directories.size()) + ". The coordinator's log says why.");
  }
  if (!disk.last_error.empty()) {
    found.push_back("Disk errors: " + to_string(disk.write_errors) + " writing, " +
                    to_string(disk.read_errors) + " reading. The latest: " + disk.last_error);
  }
  if (!report.last_refusal.empty()) {
    found.push_back("Puts refused: " + to_string(counters.refusals) +
                    ". The latest: " + report.last_refusal);
  }
  if (counters.drops > 0) {
    found.push_back("Blocks lost: " + to_string(counters.drops) +
                    ", evicted at a level with no disk. MEMORY_AND_DISK_SER would keep them.");
  }
  if (would_gain_from_a_group(report)) {
    const std::uint64_t gets = counters.memory_hits + counters.disk_hits + counters.misses;
    found.push_back("Only " + to_string(100 * counters.memory_hits / gets) +
                    "% of gets hit memory, after " + to_string(counters.evictions) +
                    " evictions. Put blocks that are read in rounds in one group (--group): a "
                    "block never evicts its own group, so what fits stays in memory.");
  }
  return found;
}

}  // namespace spillway::figures
