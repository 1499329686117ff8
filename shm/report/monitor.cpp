#include "shm/report/monitor.hpp"

#include <algorithm>
#include <atomic>
#include <ctime>

#include "iouring/format/page.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/processes.hpp"
#include "shm/segment/backing.hpp"
#include "shm/segment/version.hpp"
#include "shm/store/balloons.hpp"
#include "shm/store/block_info.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/failures.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/holders.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/times.hpp"

namespace spillway::report {
namespace {

using alloc::Id;
using segment::Segment;
using segment::Table;
using segment::Tally;

// Figures are read one by one, so a difference may briefly be negative.
using iouring::minus_or_zero;

// A total with what stashes have yet to add to it, which wraps for a fall.
template <typename Total>
std::uint64_t settled(const alloc::Logged<Total>& total, std::uint64_t change) {
  const auto sum = static_cast<std::make_signed_t<Total>>(total + change);
  return sum < 0 ? 0 : static_cast<std::uint64_t>(sum);
}

std::optional<std::uint64_t> age_of(std::uint64_t time) {
  return time == 0 ? std::nullopt : std::optional(store::seconds_since(time));
}

// A damaged store is the one that most needs a report.
Level known_or_none(Level level) {
  return level <= Level::kMemoryAndDiskDeser ? level : Level::kNone;
}

const char* wait_name(segment::Wait wait) {
  constexpr std::array kWaits{"", "block", "memory", "disk", "compaction"};
  const auto index = static_cast<std::size_t>(wait);
  return kWaits[index < kWaits.size() ? index : 0];
}

PoolReport report_pool(const Segment& segment, Pool pool, std::uint64_t cached_bytes) {
  const alloc::Ledger& ledger = segment.pool(pool).ledger;
  const std::uint64_t unified = ledger.unified;
  const std::uint64_t given = segment.pool(pool).given;
  const std::uint64_t storage =
      std::min(settled(ledger.storage, -store::unspent_credit(segment, pool)), unified);
  const std::uint64_t execution = ledger.execution;
  return {.unified = unified,
          .storage_region = ledger.storage_region,
          .headroom = alloc::arena_for(unified) - unified,
          .storage_used = storage,
          .in_flight = minus_or_zero(storage, cached_bytes),
          .execution_used = execution,
          .free = minus_or_zero(unified, storage + execution),
          .active_tasks = ledger.active_tasks,
          .backed = alloc::round_up(store::backed_bytes(segment, pool), segment::kHugePageSize),
          .given = given == alloc::kSelfSizing ? std::nullopt : std::optional(given)};
}

void report_groups_and_pools(const Segment& segment, StoreReport& report) {
  std::array<std::uint64_t, 2> cached{};
  const std::set<Id> tallied = store::groups_in_stashes(segment);
  for (Id id = segment::kUngrouped;
       id <= segment.control.groups.high_water && segment.reaches(Table::kGroups, id); ++id) {
    const segment::Group& group = segment.groups[id];
    const auto unfolded = [&](Pool pool, Tally tally) {
      return tallied.contains(id) ? store::unfolded(segment, pool, id, tally) : 0;
    };
    const auto in_both = [&](Tally tally) {
      return unfolded(Pool::kOnHeap, tally) + unfolded(Pool::kOffHeap, tally);
    };
    const std::uint64_t blocks = settled(group.sealed_blocks, in_both(Tally::kSealedBlocks));
    if (blocks == 0 && group.expected_blocks == 0) continue;
    GroupReport& shown = report.groups.emplace_back(
        GroupReport{.name = store::group_name(segment, id),
                    .level = known_or_none(group.level),
                    .blocks = blocks,
                    .expected_blocks = group.expected_blocks,
                    .disk_bytes = group.disk_bytes,
                    .lost_blocks = group.lost_blocks + in_both(Tally::kDroppedBlocks)});
    report.blocks += blocks;
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
      const segment::CacheTotals& totals = group.cached[static_cast<std::size_t>(pool)];
      const std::uint64_t bytes = settled(totals.bytes, unfolded(pool, Tally::kCachedBytes));
      shown.cached_blocks +=
          settled(totals.spillable_blocks, unfolded(pool, Tally::kSpillableBlocks)) +
          settled(totals.droppable_blocks, unfolded(pool, Tally::kDroppableBlocks));
      shown.memory_bytes += bytes;
      cached[static_cast<std::size_t>(pool)] += bytes;
    }
  }
  report.on_heap = report_pool(segment, Pool::kOnHeap, cached[0]);
  report.off_heap = report_pool(segment, Pool::kOffHeap, cached[1]);
  std::ranges::sort(report.groups, {}, &GroupReport::name);
}

void report_workers(const Segment& segment, Processes& processes, StoreReport& report) {
  for (Id id = segment::kFirstWorkerSlot; id < segment.mapped_slots(); ++id) {
    const segment::Slot& slot = segment.slots[id];
    report.counters.memory_hits += slot.memory_hits;
    report.counters.disk_hits += slot.disk_hits;
    report.counters.misses += slot.misses;
    const segment::Tenancy tenancy = slot.tenancy;
    if (tenancy == segment::Tenancy::kVacant) continue;
    const store::PinTotals pins = store::pins_of(segment, id);
    const bool alive = tenancy == segment::Tenancy::kOccupied && segment.file.is_locked(id);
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
                              .local_pid = processes.local_pid(slot)});
  }
}

DiskReport report_disk(const Segment& segment) {
  const segment::DiskStatistics& disk = segment.control.statistics.disk;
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
          .restored_blocks = disk.reads.blocks,
          .restored_bytes = disk.reads.bytes,
          .write_submissions = disk.write_submissions,
          .write_busy_ns = disk.writes.busy_ns,
          .read_busy_ns = disk.reads.busy_ns,
          .pending_writes = disk.pending_writes + (has_more ? 1 : 0),
          .write_errors = disk.writes.errors,
          .read_errors = disk.reads.errors,
          .last_error = segment::load_text(disk.last_error),
          .write_latency = figures::latency_report(disk.writes.latency),
          .restore_latency = figures::latency_report(disk.reads.latency),
          .when_full = disk.evict_when_full != 0 ? "evict" : "refuse",
          .last_error_age_seconds = age_of(disk.last_error_at)};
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

// After the groups, as one that has blocks again is left out.
void report_losses_and_failures(const Segment& segment, StoreReport& report) {
  const segment::Statistics& statistics = segment.control.statistics;
  report.last_drop_age_seconds = age_of(statistics.last_drop_at);
  for (const auto& words : statistics.lost_groups) {
    std::string name = segment::load_text(words);
    if (!name.empty() && std::ranges::count(report.lost_groups, name) == 0 &&
        !std::ranges::binary_search(report.groups, name, {}, &GroupReport::name)) {
      report.lost_groups.push_back(std::move(name));
    }
  }
  report.failures = store::all_failures(segment);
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
  report_losses_and_failures(segment, report);
  Processes processes;
  report.coordinator_stopped =
      report.coordinator_alive && processes.is_stopped(segment.slots[segment::kCoordinatorSlot]);
  report_workers(segment, processes, report);
  return report;
}

Result<std::vector<BlockInfo>> Monitor::list(std::optional<std::string_view> group,
                                             std::string_view prefix) const {
  const Segment& segment = *segment_;
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  if (Status mapped = segment.catch_up(); !mapped) return mapped;

  std::string name;
  const auto is_wanted = [&](const store::Found& found) {
    if (!found.state.has(store::BlockState::kVisible)) return false;
    name.clear();
    if (!prefix.empty()) store::append_name(segment, found.id, name);
    return name.starts_with(prefix) && !store::has_expired(segment, found);
  };
  std::vector<BlockInfo> blocks;
  for (Id id = segment::kFirstBlockRow;
       id <= segment.control.blocks.high_water && segment.reaches(Table::kBlocks, id);) {
    const store::Found found{id, store::state_of(segment, id)};
    if (is_wanted(found)) {
      std::optional<BlockInfo> info = store::describe(segment, found);
      if (!info) continue;  // It changed as we read it.
      if (!group || info->group == *group) blocks.push_back(std::move(*info));
    }
    ++id;
  }
  std::ranges::sort(blocks, {}, &BlockInfo::name);
  // A name that was replaced during the walk can be met twice.
  blocks.erase(std::ranges::unique(blocks, {}, &BlockInfo::name).begin(), blocks.end());
  return blocks;
}

}  // namespace spillway::report
