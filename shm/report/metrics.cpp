#include "shm/report/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "shm/report/advice.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/largest_groups.hpp"
#include "shm/report/printable.hpp"
#include "shm/store/statistics/failures.hpp"

// The names are public and listed in docs/operating/monitoring.md.
namespace spillway::report {
namespace {

constexpr std::size_t kGroupsExported = 20;
constexpr std::ptrdiff_t kLeadersExported = 10;
constexpr std::size_t kWorkersExported = 20;
// Histogram buckets end at the powers of two from 16 us to 34 s, where the report's do too.
constexpr int kFirstBucketLog2 = 14;
constexpr int kLastBucketLog2 = 35;

// It reads as in `status`, which also makes it valid UTF-8 on one line.
std::string escaped(std::string_view value, std::string_view special) {
  std::string text;
  for (const char c : printable(value)) {
    if (special.find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

std::string metric_label(std::string_view name, std::string_view value) {
  return fmt::format("{}=\"{}\"", name, escaped(value, "\"\\"));
}

double in_seconds(std::uint64_t ns) { return static_cast<double>(ns) / 1e9; }

class Exposition {
 public:
  // Starts a family, whose type follows from Prometheus's rules for names.
  Exposition& family(std::string_view name, std::string_view help) {
    return family(name, help, name.ends_with("_total") ? "counter" : "gauge");
  }
  Exposition& family(std::string_view name, std::string_view help, std::string_view type) {
    name_ = "spillway_" + std::string(name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, escaped(help, "\\"), type);
    return *this;
  }

  template <typename Number>
  Exposition& sample(Number value, const std::string& labels = {}, std::string_view suffix = {}) {
    text_ += fmt::format("{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{" + labels + "}",
                         +value);  // The plus turns a bool into a number.
    return *this;
  }

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void export_store(Exposition& out, const StoreReport& report) {
  out.family("store_info", "The store and how it reaches the disk.")
      .sample(1, metric_label("store", report.store) + "," +
                     metric_label("backend", report.disk.backend) + "," +
                     metric_label("spill_mode", report.disk.direct ? "direct" : "buffered"));
  out.family("uptime_seconds", "Age of the store.").sample(report.uptime_seconds);
  out.family("huge_pages", "1 if the pools are on huge pages.").sample(report.huge_pages);
  out.family("segment_bytes", "Shared memory that the store takes.").sample(report.segment_bytes);
  out.family("blocks", "Sealed blocks.").sample(report.blocks);
  out.family("max_blocks", "Limit on blocks, if memory lasts.").sample(report.max_blocks);
  out.family("most_blocks", "Blocks for which the directory can grow.").sample(report.most_blocks);
  out.family("control_bytes", "Shared memory that the directory takes.")
      .sample(report.control_bytes);
  out.family("groups", "Groups, the blocks in none counting as one.").sample(report.groups.size());
}

void export_pools(Exposition& out, const StoreReport& report) {
  const auto both = [&](const char* name, const char* help, std::uint64_t PoolReport::* field) {
    out.family(name, help)
        .sample(report.on_heap.*field, metric_label("pool", "on_heap"))
        .sample(report.off_heap.*field, metric_label("pool", "off_heap"));
  };
  both("pool_unified_bytes", "What storage and execution share.", &PoolReport::unified);
  both("pool_backed_bytes", "The memory that it takes now.", &PoolReport::backed);
  out.family("pool_sizes_itself", "1 if its unified bytes follow what the machine can spare.")
      .sample(std::uint64_t{!report.on_heap.given}, metric_label("pool", "on_heap"))
      .sample(std::uint64_t{!report.off_heap.given}, metric_label("pool", "off_heap"));
  both("pool_storage_region_bytes", "Storage that execution cannot evict.",
       &PoolReport::storage_region);
  both("pool_storage_used_bytes", "Charged to blocks.", &PoolReport::storage_used);
  both("pool_in_flight_bytes", "Storage that is unsealed, being restored, or removed but pinned.",
       &PoolReport::in_flight);
  both("pool_execution_used_bytes", "Charged to tasks.", &PoolReport::execution_used);
  both("pool_free_bytes", "Charged to nobody.", &PoolReport::free);
  both("pool_active_tasks", "Tasks that share execution memory.", &PoolReport::active_tasks);
}

void export_counters(Exposition& out, const CounterReport& counters) {
  out.family("puts_total", "Blocks stored.").sample(counters.puts);
  out.family("gets_total", "Gets, by where they found the block.")
      .sample(counters.memory_hits, metric_label("result", "memory_hit"))
      .sample(counters.disk_hits, metric_label("result", "disk_hit"))
      .sample(counters.misses, metric_label("result", "miss"));
  out.family("evictions_total", "Blocks pushed out of memory.").sample(counters.evictions);
  out.family("drops_total", "Evicted blocks that were lost.").sample(counters.drops);
  out.family("expirations_total", "Blocks removed at the end of their ttl.")
      .sample(counters.expirations);
  out.family("disk_evictions_total", "Blocks dropped from a full disk.")
      .sample(counters.disk_evictions);
  out.family("refusals_total", "Puts that found no room.").sample(counters.refusals);
  out.family("compactions_total", "Compactions.").sample(counters.compactions);
  out.family("compacted_bytes_total", "Moved by compaction.").sample(counters.compacted_bytes);
  out.family("reaped_workers_total", "Workers that died attached.").sample(counters.reaped_workers);
  out.family("lock_takeovers_total", "Deaths inside the lock.").sample(counters.lock_takeovers);
  out.family("coordinator_starts_total", "Coordinators so far.")
      .sample(counters.coordinator_starts);
}

// A rate with no gets behind it has no sample.
void export_hit_rates(Exposition& out, const StoreReport& report) {
  out.family("hit_ratio", "Share of recent gets that hit memory.");
  for (const auto& [window, gets] :
       {std::pair("10s", report.last_10_seconds), std::pair("1m", report.last_minute)}) {
    if (const auto rate = figures::hit_rate(gets))
      out.sample(*rate, metric_label("window", window));
  }
  const SizingReport& sizing = report.sizing;
  out.family("estimated_hit_ratio", "What that share would be with a multiple of the pool.");
  for (std::size_t point = 0; point < sizing.curve.size(); ++point) {
    out.sample(sizing.curve[point].hit_rate,
               metric_label("pool_multiple", fmt::to_string(figures::kCurveMultiples.at(point))));
  }
  out.family("advised_pool_bytes",
             "The pool that would bring nearly all hits; 0 if none is larger.")
      .sample(sizing.advised ? sizing.advised->pool_bytes : 0);
  // In a label, each new wording would start a series.
  out.family("memory_advice", figures::advice_on_memory(report));
  const auto verdict = static_cast<std::size_t>(figures::verdict_on_memory(report));
  for (std::size_t index = 0; index < figures::kVerdictNames.size(); ++index)
    out.sample(index == verdict, metric_label("verdict", figures::kVerdictNames[index]));
}

void export_workers(Exposition& out, const StoreReport& report) {
  std::uint64_t pins = 0;
  std::multiset<std::string> waits;
  for (const WorkerReport& worker : report.workers) {
    pins += worker.pins;
    waits.insert(worker.waiting_for);
  }
  out.family("workers", "Attached workers.").sample(report.workers.size());
  out.family("max_workers", "Worker slots.").sample(report.max_workers);
  out.family("stopped_workers", "Workers stopped by a signal or a debugger.")
      .sample(std::ranges::count(report.workers, true, &WorkerReport::stopped));
  out.family("pins", "Pins of all workers.").sample(pins);
  out.family("waiting_workers", "Workers in a wait.");
  for (const char* reason : {"block", "memory", "disk", "compaction"}) {
    out.sample(waits.count(reason), metric_label("waiting_for", reason));
  }
}

// Every series is there from the start, so that a rate sees the first failure.
void export_failures(Exposition& out, const StoreReport& report) {
  out.family("failures_total", "Failed calls.");
  for (const std::string_view operation : store::kOperationNames) {
    for (const std::string_view reason : store::kReasonNames) {
      const auto found = std::ranges::find_if(report.failures, [&](const FailureReport& failure) {
        return failure.operation == operation && failure.reason == reason;
      });
      out.sample(found == report.failures.end() ? 0 : found->count,
                 metric_label("operation", operation) + "," + metric_label("reason", reason));
    }
  }
}

void export_largest_workers(Exposition& out, const char* name, const char* help,
                            std::vector<WorkerReport> workers,
                            std::uint64_t WorkerReport::* bytes) {
  std::ranges::sort(workers, std::greater(), bytes);
  workers.resize(std::min(workers.size(), kWorkersExported));
  out.family(name, help);
  for (const WorkerReport& worker : workers) {
    if (worker.*bytes == 0) break;
    out.sample(worker.*bytes, metric_label("slot", std::to_string(worker.slot)) + "," +
                                  metric_label("pid", std::to_string(worker.pid)));
  }
}

void export_holdings(Exposition& out, const StoreReport& report) {
  std::uint64_t total = 0;
  for (const WorkerReport& worker : report.workers) total += worker.private_bytes;
  out.family("private_bytes", "Blocks in workers' own memory, outside the pools.").sample(total);
  export_largest_workers(out, "worker_private_bytes",
                         "Private bytes of the workers that have the most.", report.workers,
                         &WorkerReport::private_bytes);
  export_largest_workers(out, "worker_pinned_bytes", "Pinned by the workers that pin the most.",
                         report.workers, &WorkerReport::pinned_bytes);
  export_largest_workers(out, "worker_execution_bytes",
                         "Execution memory of the workers that have the most.", report.workers,
                         &WorkerReport::execution_bytes);
}

// Two names can look alike once escaped, and a repeated series would spoil the scrape.
using LabelledGroups = std::map<std::string, GroupReport>;

// A group that is read or loses blocks may well have little in memory.
LabelledGroups groups_to_export(const StoreReport& report) {
  LabelledGroups chosen;
  const auto choose = [&](const GroupReport& group) {
    chosen.emplace(metric_label("group", group.name), group);
  };
  std::ranges::for_each(largest_groups(report, kGroupsExported), choose);
  std::vector<const GroupReport*> all;
  for (const auto* groups : {&report.groups, &report.emptied_groups}) {
    for (const GroupReport& group : *groups) all.push_back(&group);
  }
  for (const auto figure :
       {&GroupReport::memory_hits, &GroupReport::disk_hits, &GroupReport::lost_blocks}) {
    const auto end = all.begin() + std::min<std::ptrdiff_t>(std::ssize(all), kLeadersExported);
    std::ranges::partial_sort(all, end, std::greater(), figure);
    for (auto group = all.begin(); group != end && (*group)->*figure != 0; ++group) choose(**group);
  }
  return chosen;
}

void export_groups(Exposition& out, const StoreReport& report) {
  const LabelledGroups groups = groups_to_export(report);
  const auto each = [&](const char* name, const char* help, auto figure) {
    out.family(name, help);
    for (const auto& [label, group] : groups) out.sample(std::invoke(figure, group), label);
  };
  each("group_memory_bytes", "Size in memory of the main groups.", &GroupReport::memory_bytes);
  each("group_disk_bytes", "Size on disk of the main groups.", &GroupReport::disk_bytes);
  each("group_cached_ratio", "Fraction cached of the main groups.", figures::fraction_cached);
  each("group_lost_blocks", "Blocks that the main groups have lost.", &GroupReport::lost_blocks);
  out.family("group_hits_total", "Gets of the main groups, by where they found the block.");
  for (const auto& [label, group] : groups) {
    out.sample(group.memory_hits, label + "," + metric_label("result", "memory_hit"))
        .sample(group.disk_hits, label + "," + metric_label("result", "disk_hit"));
  }
}

void export_latency(Exposition& out, const char* name, const char* help,
                    const LatencyReport& latency) {
  // Counted from the buckets alone: the report's own count may be from another instant.
  const auto count_up_to = [&](std::uint64_t ns) {
    std::uint64_t count = 0;
    for (const auto& bucket : latency.buckets) count += bucket.upper_ns <= ns ? bucket.count : 0;
    return count;
  };
  out.family(name, help, "histogram");
  for (int log2 = kFirstBucketLog2; log2 <= kLastBucketLog2; ++log2) {
    const std::uint64_t ns = std::uint64_t{1} << log2;
    out.sample(count_up_to(ns), metric_label("le", fmt::format("{}", in_seconds(ns))), "_bucket");
  }
  out.sample(count_up_to(UINT64_MAX), metric_label("le", "+Inf"), "_bucket")
      .sample(in_seconds(latency.sum_ns), {}, "_sum")
      .sample(count_up_to(UINT64_MAX), {}, "_count");
}

void export_disk(Exposition& out, const DiskReport& disk) {
  out.family("disk_used_bytes", "Size of the spill files.").sample(disk.used_bytes);
  out.family("disk_limit_bytes", "Limit on the spill files.").sample(disk.limit_bytes);
  out.family("disk_evicts_when_full", "1 with --when-full evict.")
      .sample(disk.when_full == "evict");
  out.family("disk_failed_directories", "Directories out of use.").sample(disk.failed_directories);
  out.family("disk_pending_writes", "Writes not yet finished.").sample(disk.pending_writes);
  out.family("disk_busy_seconds_total", "Time with at least one transfer under way.")
      .sample(in_seconds(disk.write_busy_ns), metric_label("operation", "write"))
      .sample(in_seconds(disk.read_busy_ns), metric_label("operation", "read"));
  out.family("disk_errors_total", "Transfers that failed, other than for lack of room.")
      .sample(disk.write_errors, metric_label("operation", "write"))
      .sample(disk.read_errors, metric_label("operation", "read"));
  out.family("spilled_blocks_total", "Blocks written to disk.").sample(disk.spilled_blocks);
  out.family("spilled_bytes_total", "Bytes written to disk.").sample(disk.spilled_bytes);
  out.family("restored_blocks_total", "Blocks read from disk.").sample(disk.restored_blocks);
  out.family("restored_bytes_total", "Bytes read from disk.").sample(disk.restored_bytes);
  export_latency(out, "write_latency_seconds", "Time to spill a block.", disk.write_latency);
  export_latency(out, "restore_latency_seconds", "Time to restore a block.", disk.restore_latency);
}

void export_persistence(Exposition& out, const PersistenceReport& persistence) {
  if (persistence.directory.empty()) return;
  out.family("unsaved_seconds", "Age of the oldest change that is not durable.")
      .sample(in_seconds(persistence.unsaved_ms * 1'000'000));
  out.family("save_failing", "1 if the last save failed.").sample(!persistence.error.empty());
}

}  // namespace

std::string to_metrics(const StoreReport& report) {
  Exposition out;
  export_store(out, report);
  export_pools(out, report);
  export_counters(out, report.counters);
  export_hit_rates(out, report);
  export_workers(out, report);
  export_failures(out, report);
  export_holdings(out, report);
  export_groups(out, report);
  export_disk(out, report.disk);
  export_persistence(out, report.persistence);
  return out.text();
}

}  // namespace spillway::report
