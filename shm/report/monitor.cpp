#include "shm/report/monitor.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>

#include "iouring/format/page.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/groups.hpp"
#include "shm/report/hit_rates.hpp"
#include "shm/report/processes.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/disk/stalls.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/failures.hpp"
#include "shm/store/statistics/holders.hpp"

namespace spillway::report {
namespace {

using alloc::Id;
using segment::Segment;
using segment::Table;
using segment::Tally;

// Figures are read one by one, so a difference may briefly be negative.
using iouring::minus_or_zero;
using store::age_of;

const char* wait_name(segment::Wait wait) {
  constexpr std::array kWaits{"", "block", "memory", "disk", "compaction"};
  const auto index = static_cast<std::size_t>(wait);
  return kWaits[index < kWaits.size() ? index : 0];
}

void report_workers(const Segment& segment, Processes& processes, StoreReport& report) {
  const std::vector<Id> latch_holders = store::latch_holders(segment);
  for (Id id = segment::kFirstWorkerSlot; id < segment.mapped_slots(); ++id) {
    const segment::Slot& slot = segment.slots[id];
    const segment::SlotState state = slot.state;
    if (state == segment::SlotState::kVacant) continue;
    const store::PinTotals pins = store::pins_of(segment, id);
    const bool alive = state == segment::SlotState::kOccupied && segment.file.is_locked(id);
    report.workers.push_back({.slot = id - segment::kFirstWorkerSlot,
                              .pid = slot.pid,
                              .command = segment::load_text(slot.command),
                              .alive = alive,
                              .pins = pins.blocks,
                              .unsealed_bytes = slot.unsealed_bytes,
                              .tasks = slot.task_count,
                              .execution_bytes = slot.execution_bytes,
                              .waits = slot.waits,
                              .waiting_for = wait_name(slot.waiting_for),
                              .private_bytes = slot.private_bytes,
                              .pinned_bytes = pins.bytes,
                              .stopped = alive && processes.is_stopped(slot),
                              .local_pid = processes.local_pid(slot),
                              .removed_bytes = pins.removed_bytes,
                              .holds_latch = std::ranges::count(latch_holders, id) != 0});
  }
}

struct ReadTotals {
  segment::LatencyTotals latency{};
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  std::uint64_t busy_ns = 0;

  void add(const segment::DiskTraffic& traffic) {
    latency.add(traffic.latency);
    blocks += traffic.blocks;
    bytes += traffic.bytes;
    busy_ns += traffic.busy_ns;
  }
};

DiskReport report_disk(const Segment& segment) {
  const segment::DiskStatistics& disk = segment.control.statistics.disk;
  ReadTotals reads;
  reads.add(disk.reads);
  for (const segment::ReadStripe& stripe : disk.read_stripes) reads.add(stripe.traffic);
  const bool has_more =
      !segment.control.staging.deferred.empty() || !segment.control.write_queue.empty();
  return {.directories = segment.preamble.spill_directories(),
          .failed_directories = disk.failed_directories,
          .backend = segment::load_text(disk.backend),
          .direct = disk.direct != 0,
          .compress = disk.compress != 0,
          .used_bytes = disk.used_bytes,
          .limit_bytes = disk.limit_bytes,
          .spilled_blocks = disk.writes.blocks,
          .spilled_bytes = disk.writes.bytes,
          .restored_blocks = reads.blocks,
          .restored_bytes = reads.bytes,
          .write_submissions = disk.write_submissions,
          .write_busy_ns = disk.writes.busy_ns,
          .read_busy_ns = reads.busy_ns,
          .pending_writes = disk.pending_writes + (has_more ? 1 : 0),
          .write_errors = disk.write_faults,
          .read_errors = disk.reads.errors,
          .last_error = segment::load_text(disk.last_fault),
          .write_latency = figures::latency_report(disk.writes.latency),
          .restore_latency = figures::latency_report(reads.latency),
          .when_full = disk.evict_when_full != 0 ? "evict" : "refuse",
          .last_error_age_seconds = age_of(disk.last_fault_at),
          .last_full = segment::load_text(disk.last_full),
          .last_full_age_seconds = age_of(disk.last_full_at),
          .last_eviction_age_seconds = age_of(segment.control.statistics.last_disk_eviction_at)};
}

PersistenceReport report_persistence(const Segment& segment) {
  if (segment.shape.persistent == 0) return {};
  const segment::Saving& saving = segment.control.saving;
  const std::uint64_t since = segment.shape.read_only != 0 ? 0 : saving.unsaved_since_ms();
  return {.directory = segment.preamble.spill_directories().front(),
          .unsaved_ms = since == 0 ? 0 : minus_or_zero(store::unix_milliseconds(), since) + 1,
          .error = saving.failing ? segment::load_text(saving.failure) : "",
          .damage = segment::load_text(saving.damage)};
}

// A message that blames a process gives it as "pid N (COMMAND)", after all that the caller chose.
bool blames_one_that_has_gone(const FailureReport& failure, const StoreReport& report) {
  constexpr std::string_view kBefore = " pid ";
  const std::size_t at = failure.message.rfind(kBefore);
  if (at == std::string::npos) return false;
  char* end = nullptr;
  const std::int64_t pid = std::strtoll(&failure.message[at + kBefore.size()], &end, 10);
  const bool is_attached = std::ranges::any_of(report.workers, [&](const WorkerReport& worker) {
    return worker.alive && worker.pid == pid;
  });
  // A caller that was in its own way, and has ended over that, is what an operator comes to find.
  return std::string_view(end).starts_with(" (") && !is_attached && pid != failure.pid &&
         pid != report.coordinator_pid;
}

// After the workers.
void report_failures(const Segment& segment, StoreReport& report) {
  report.failures = store::all_failures(segment);
  for (FailureReport& failure : report.failures)
    failure.current = failure.current && !blames_one_that_has_gone(failure, report);
  const auto refusal = std::ranges::find_if(report.failures, store::is_refusal);
  if (refusal != report.failures.end()) report.last_refusal = refusal->message;
}

CounterReport report_counters(const Segment& segment) {
  const segment::Statistics& statistics = segment.control.statistics;
  const std::uint64_t drops = store::sum_of(segment, Tally::kDroppedBlocks);
  return {.puts = statistics.puts + store::sum_of(segment, Tally::kPuts),
          .evictions = statistics.evictions + store::sum_of(segment, Tally::kEvictedBlocks) + drops,
          .drops = statistics.drops + drops,
          .refusals = statistics.refusals,
          .compactions = statistics.compactions,
          .compacted_bytes = statistics.compacted_bytes,
          .reaped_workers = statistics.reaped_workers,
          .lock_takeovers = statistics.lock_takeovers,
          .coordinator_starts = statistics.coordinator_starts,
          .expirations = statistics.expirations,
          .disk_evictions = statistics.disk_evictions};
}

// Read once, as it takes several files and would be most of a report's cost.
std::uint64_t cgroup_limit() {
  static std::atomic<std::uint64_t> known = 0;
  if (known == 0) known = os::tightest_memory_limit().value_or(os::MemoryLimit{UINT64_MAX}).limit;
  return known;
}

void report_directory_room(const Segment& segment, StoreReport& report) {
  const std::uint64_t room =
      std::min(segment::shm_free_bytes(), minus_or_zero(cgroup_limit(), report.segment_bytes));
  const std::uint64_t backed = minus_or_zero(
      segment.control.rows[static_cast<std::size_t>(Table::kBlocks)], segment::kFirstBlockRow);
  report.most_blocks =
      std::min(report.max_blocks, backed + room / segment::kDirectoryBytesPerBlock);
  report.most_control_bytes = report.control_bytes + minus_or_zero(report.most_blocks, backed) *
                                                         segment::kDirectoryBytesPerBlock;
}

}  // namespace

Result<Monitor> Monitor::open(std::string_view store) {
  auto opened = Segment::open(store);
  if (!opened) return opened.status();
  return Monitor(std::move(*opened));
}

Result<StoreReport> Monitor::report() const {
  const Segment& segment = *segment_;
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  if (Status mapped = segment.catch_up(); !mapped) return mapped;

  StoreReport report;
  report.store = segment.file.name().text();
  report.id = segment.preamble.id();
  report.layout_version = segment::kLayoutVersion;
  report.uptime_seconds =
      minus_or_zero(static_cast<std::uint64_t>(std::time(nullptr)),
                    static_cast<std::uint64_t>(segment.shape.created_unix_seconds));
  report.coordinator_alive = segment.file.is_locked(segment::kCoordinatorSlot);
  report.coordinator_pid = segment.slots[segment::kCoordinatorSlot].pid;
  if (const std::uint64_t holder = segment::holder_of(segment.control.lock); holder != 0) {
    report.lock_holder_pid = segment.slots[segment::Tenure::from_word(holder).slot].pid;
  }
  report.segment_bytes = segment.file.backed_bytes();
  report.user_memory_bytes = segment.shape.sizes.user;
  report.huge_pages = segment.shape.huge_pages != 0;
  report.max_blocks = segment.shape.max_blocks;
  report.max_workers = segment.shape.max_workers;
  report.counters = report_counters(segment);
  report.restart_flags = segment::load_text(segment.control.statistics.restart_flags);
  report.disk = report_disk(segment);
  report.persistence = report_persistence(segment);
  report.read_only = segment.shape.read_only != 0;
  report_groups_and_pools(segment, report);
  report.control_bytes =
      minus_or_zero(report.segment_bytes,
                    report.on_heap.backed + report.off_heap.backed +
                        (segment.control.user_memory.backed ? segment.layout.user.size : 0));
  report_directory_room(segment, report);
  report_hit_rates(segment, report);
  report.last_drop_age_seconds = age_of(segment.control.statistics.last_drop_at);
  Processes processes;
  report.coordinator_stopped =
      report.coordinator_alive && processes.is_stopped(segment.slots[segment::kCoordinatorSlot]);
  report_workers(segment, processes, report);
  report_failures(segment, report);
  return report;
}

Result<std::vector<BlockInfo>> Monitor::list(std::optional<std::string_view> group,
                                             std::string_view prefix) const {
  const Result<Listing> found = listing({group, prefix});
  if (!found) return found.status();
  std::vector<BlockInfo> blocks(found->size());
  for (std::size_t index = 0; index < blocks.size(); ++index) found->describe(index, blocks[index]);
  return blocks;
}

}  // namespace spillway::report
