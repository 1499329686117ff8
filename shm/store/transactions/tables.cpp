#include "shm/store/transactions/tables.hpp"

#include <fmt/format.h>

#include "shm/store/disk/staging.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/sizing/pool_size.hpp"
#include "shm/store/stash/closing.hpp"

namespace spillway::store {
namespace {

Status table_is_full(const Segment& segment, Table table) {
  switch (table) {
    case Table::kGroups:
      return {Code::kNoSpace,
              fmt::format("the store has its limit of {} groups; remove some, or put "
                          "more blocks in each",
                          segment::kMaxGroups)};
    case Table::kTasks:
      return {Code::kNoSpace, fmt::format("the store has its limit of {} tasks; end some first",
                                          segment::kMaxTasks)};
    case Table::kNameTails:
      return {Code::kNoSpace, "the store has its limit of " +
                                  format_size(segment.layout.name_tails.size) +
                                  " of long names; use names of up to 32 bytes"};
    case Table::kStaging:
      return {Code::kNoSpace,
              "the staging area has its largest size, " + format_size(segment.layout.staging.size)};
    default:
      return {Code::kNoSpace,
              fmt::format("the store has its limit of {} blocks and pages, and none can "
                          "be dropped; remove some, or raise --max-blocks",
                          segment.shape.max_blocks)};
  }
}

void publish_rows(Locked& locked, Table table, std::uint32_t count) {
  auto& rows = locked.control.rows[static_cast<std::size_t>(table)];
  rows = std::max(rows.load(), count);
  alloc::crash_point();
  ++locked.control.growth;
}

Status add_rows(Lock& lock, Table table, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  const std::uint32_t before = segment.rows(table);
  if (before == segment.layout.table(table).most_rows) return table_is_full(segment, table);
  lock.release();
  const Result<std::uint32_t> rows = segment.back_more(table, before);
  // Without more buckets the chains only get longer.
  std::uint32_t buckets = segment.rows(Table::kBuckets);
  while (table == Table::kBlocks && rows && buckets < *rows) {
    const Result<std::uint32_t> more = segment.back_more(Table::kBuckets, buckets);
    if (!more) break;
    buckets = *more;
  }
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  if (!rows) return segment.rows(table) == before ? rows.status() : Status();
  publish_rows(lock, Table::kBuckets, buckets);
  publish_rows(lock, table, *rows);
  lock.release();  // The pin rows are mapped without it.
  if (Status mapped = segment.catch_up(); !mapped) return mapped;
  return lock.acquire(wait_limit);
}

}  // namespace

void initialize_metadata(const Segment& segment) {
  Lock lock(segment, {});
  segment::Control& control = segment.control;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const alloc::PoolSize& size = segment.shape.sizes.pool(pool);
    const std::uint64_t start = segment.mapped_arena(pool).offset;
    lock.extents(pool).format(txn(lock), segment::bottom_row(pool), segment::top_row(pool),
                              {start, start + size.arena()}, 0);
    txn(lock).set(segment.pool(pool).given, size.self_sizing ? alloc::kSelfSizing : size.unified);
    set_unified(lock, pool, size);
    segment.pool(pool).grow_at = UINT64_MAX;
  }
  lock.staged_extents().format(txn(lock), segment::kStagingBottomRow, segment::kStagingTopRow,
                               {segment.layout.staging.offset, staging_end(segment)}, 0);
  txn(lock).set(control.blocks.high_water, segment::kFirstBlockRow - 1);
  txn(lock).set(control.blocks.used, segment::kFirstBlockRow - 1);
  control.groups.take(txn(lock), {segment.groups, segment.groups->next});  // kUngrouped.
  txn(lock).publish(control.bucket_shape, BucketShape::of(segment.layout.first_buckets).word);
  txn(lock).commit();
}

Status grow(Lock& lock, Table table, const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  auto& wanted = lock.control.rows_wanted[static_cast<std::size_t>(table)];
  if (!wanted) {
    Status grown = add_rows(lock, table, wait_limit);
    if (grown || !lock.held() ||
        (table != Table::kBlocks && table != Table::kNameTails && table != Table::kGroups))
      return grown;
    // The last rows may be spares, or groups that only a stash has.
    if (Status closed = close_stashes(lock, lock.control.open_stashes, wait_limit); !closed)
      return closed;
    return has_free_row(lock, table) ? Status() : grown;
  }
  // The coordinator is at it. If it is stopped or dead, the caller's next try does the work.
  lock.release();
  const auto limit = segment::Clock::now() + std::chrono::milliseconds(50);
  lock.control.job_done.wait_until(limit, [&] { return !wanted; });
  wanted = false;
  if (Status mapped = segment.catch_up(); !mapped) return mapped;
  return lock.acquire(wait_limit);
}

// A failure is left for the worker that runs out of rows to meet, and to report.
Status grow_ahead(Lock& lock, const segment::WaitLimit& wait_limit) {
  for (const Table table : {Table::kBlocks, Table::kNameTails}) {
    auto& wanted = lock.control.rows_wanted[static_cast<std::size_t>(table)];
    if (!wanted) continue;
    Status grown = add_rows(lock, table, wait_limit);
    wanted = false;
    if (!lock.held()) return grown;
    lock.wake_job_waiters();
  }
  return {};
}

Status ensure_free_row(Lock& lock, Table table, const segment::WaitLimit& wait_limit) {
  while (!has_free_row(lock, table)) {
    if (Status grown = grow(lock, table, wait_limit); !grown) return grown;
  }
  return {};
}

}  // namespace spillway::store
