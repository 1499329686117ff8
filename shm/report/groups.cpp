#include "shm/report/groups.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "iouring/format/page.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/group_history.hpp"
#include "shm/store/statistics/hits.hpp"

namespace spillway::report {
namespace {

using alloc::Id;
using iouring::minus_or_zero;
using segment::Segment;
using segment::Table;
using segment::Tally;

// A total with what stashes have yet to add to it, which wraps for a fall.
template <typename Total>
std::uint64_t with_change(const alloc::Logged<Total>& total, std::uint64_t change) {
  const auto sum = static_cast<std::make_signed_t<Total>>(total + change);
  return sum < 0 ? 0 : static_cast<std::uint64_t>(sum);
}

// A damaged store is the one that most needs a report.
Level known_or_none(Level level) {
  return level <= Level::kMemoryAndDiskDeser ? level : Level::kNone;
}

PoolReport report_pool(const Segment& segment, Pool pool, std::uint64_t cached_bytes) {
  const alloc::Ledger& ledger = segment.pool(pool).ledger;
  const std::uint64_t unified = ledger.unified;
  const std::uint64_t given = segment.pool(pool).given;
  const std::uint64_t storage =
      std::min(with_change(ledger.storage, -store::unspent_credit(segment, pool)), unified);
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

GroupReport report_history(std::string name, Level level, const segment::GroupHistory& history,
                           const GetCounts& hits) {
  // A row that has just gone to another group has offsets beyond the hits that were read.
  const auto with = [](std::uint64_t offset, std::uint64_t count) {
    return static_cast<std::uint64_t>(
        std::max<std::int64_t>(0, static_cast<std::int64_t>(offset + count)));
  };
  return {.name = std::move(name),
          .level = known_or_none(level),
          .lost_blocks = history.lost_blocks,
          .missing_blocks = with(history.missing_blocks, 0),
          .last_loss_age_seconds = store::age_of(history.last_loss_at),
          .memory_hits = with(history.memory_hits, hits.memory_hits),
          .disk_hits = with(history.disk_hits, hits.disk_hits)};
}

// Adds its bytes in each pool to `cached`.
GroupReport report_group(const Segment& segment, Id id, const GetCounts& hits, bool is_tallied,
                         std::array<std::uint64_t, 2>& cached) {
  const segment::Group& group = segment.groups[id];
  GroupReport shown =
      report_history(store::group_name(segment, id), group.level, group.history, hits);
  std::uint64_t unfolded_blocks = 0;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const auto unfolded = [&](Tally tally) {
      return is_tallied ? store::unfolded(segment, pool, id, tally) : 0;
    };
    const segment::CacheTotals& totals = group.cached[static_cast<std::size_t>(pool)];
    const std::uint64_t bytes = with_change(totals.bytes, unfolded(Tally::kCachedBytes));
    shown.cached_blocks += with_change(totals.spillable_blocks, unfolded(Tally::kSpillableBlocks)) +
                           with_change(totals.droppable_blocks, unfolded(Tally::kDroppableBlocks));
    shown.memory_bytes += bytes;
    shown.lost_blocks += unfolded(Tally::kDroppedBlocks);
    unfolded_blocks += unfolded(Tally::kSealedBlocks);
    cached[static_cast<std::size_t>(pool)] += bytes;
  }
  shown.blocks = with_change(group.sealed_blocks, unfolded_blocks);
  if (is_tallied) shown.missing_blocks = store::missing_blocks_of(segment, id);
  shown.expected_blocks = group.expected_blocks;
  shown.disk_bytes = group.disk_bytes;
  return shown;
}

// After the others, which are in order. What was kept of a group that has come back is out of date.
void report_emptied_groups(const Segment& segment, StoreReport& report) {
  const segment::EmptiedGroups& kept = segment.control.statistics.emptied_groups;
  std::set<std::string> seen;
  for (const GroupReport& group : report.emptied_groups) seen.insert(group.name);
  constexpr std::size_t kRing = segment::EmptiedGroups::kRing;
  for (std::size_t back = 1; back <= kRing; ++back) {
    const std::size_t row = kRing + (kept.kept[1] - back) % kRing;
    if (kept.hashes[row] == 0) continue;
    const std::string name = segment::load_text(kept.rows[row].name);
    if (!std::ranges::binary_search(report.groups, name, {}, &GroupReport::name) &&
        seen.insert(name).second) {
      report.emptied_groups.push_back(
          report_history(name, kept.rows[row].level, kept.rows[row].history, {}));
    }
  }
  for (const GroupReport& group : report.emptied_groups) report.lost_groups.push_back(group.name);
}

}  // namespace

void report_groups_and_pools(const Segment& segment, StoreReport& report) {
  std::array<std::uint64_t, 2> cached{};
  const std::set<Id> tallied = store::groups_in_stashes(segment);
  const Id last = std::max<Id>(segment.control.groups.high_water, segment::kUngrouped);
  for (Id id = segment::kUngrouped; id <= last && segment.reaches(Table::kGroups, id); ++id) {
    const segment::Group& record = segment.groups[id];
    const bool is_group = id != segment::kUngrouped;
    const GetCounts gets =
        is_group ? store::hits_in_row(segment, id) : store::gets_in_no_group(segment);
    report.counters.memory_hits += gets.memory_hits;
    report.counters.disk_hits += gets.disk_hits;
    report.counters.misses += gets.misses;
    if (is_group && !store::is_in_use(record) && !tallied.contains(id)) continue;
    GroupReport group = report_group(segment, id, gets, tallied.contains(id), cached);
    report.blocks += group.blocks;
    if (group.blocks != 0 || group.expected_blocks != 0) {
      report.groups.push_back(std::move(group));
    } else if (is_group && group.lost_blocks != 0) {
      report.emptied_groups.push_back(std::move(group));
    }
  }
  report.on_heap = report_pool(segment, Pool::kOnHeap, cached[0]);
  report.off_heap = report_pool(segment, Pool::kOffHeap, cached[1]);
  std::ranges::sort(report.groups, {}, &GroupReport::name);
  report_emptied_groups(segment, report);
}

}  // namespace spillway::report
