#include "shm/store/lock.hpp"

#include <fmt/core.h>

#include <bit>

#include "shm/store/internal/transaction.hpp"
#include "shm/store/reaper.hpp"

namespace spillway::store {

Status Lock::acquire_slowly(const segment::Patience& patience) {
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  const auto acquired =
      segment::lock_word(control.lock, self_, segment, patience, "the store's lock");
  if (!acquired) return acquired.status();
  held_ = true;
  if (*acquired == segment::Acquired::kFromTheDead) {
    control.journal.recover();
    control.statistics.lock_takeovers.add();
    // It may have died between two transactions of one job, or before its wake-ups.
    control.needs_sweep = true;
    wake_ = kCoordinator | kMemory | kJobs;
    woken_names_ = ~std::uint64_t{0};
  }
  if (control.needs_sweep) sweep();
  return {};
}

void Lock::sweep() {
  control.needs_sweep = false;  // First, so that a flag raised meanwhile is not lost.
  sweep_abandoned(*this);
}

void Locked::roll_back() {
  control.journal.recover();
  txn_ = alloc::Transaction(control.journal);
}

void Lock::release() {
  if (txn_.open()) roll_back();  // Only an exception gets here.
  held_ = false;
  const std::uint8_t wake = std::exchange(wake_, 0);
  if (woken_names_ != 0 || (wake & kJobs) != 0) {
    // Those waiters look without the lock. The exchange orders what we published before our reads
    // of their signals. The others arm theirs under the lock, or before they take it.
    control.lock.exchange(0);
  } else {
    control.lock.store(0, std::memory_order_release);
  }
  if ((wake & kCoordinator) != 0) segment.preamble.doorbell.notify();
  if ((wake & kMemory) != 0) control.memory_changed.notify();
  if ((wake & kJobs) != 0) control.job_done.notify();
  for (; woken_names_ != 0; woken_names_ &= woken_names_ - 1) {
    control.name_changed[static_cast<std::size_t>(std::countr_zero(woken_names_))].notify();
  }
}

Status Locked::grow(segment::Table table, std::uint32_t count) const {
  if (Status grown = segment.grow(table); !grown) return grown;
  if (segment.slab(table).available() >= count) return {};
  switch (table) {
    case segment::Table::kGroups:
      return {Code::kNoSpace,
              fmt::format("the store has its limit of {} groups; remove some, or put "
                          "more blocks in each",
                          segment::kMaxGroups)};
    case segment::Table::kTasks:
      return {Code::kNoSpace, fmt::format("the store has its limit of {} tasks; end some first",
                                          segment::kMaxTasks)};
    default:
      return {Code::kNoSpace,
              fmt::format("the store has its limit of {} blocks and pages, and none can "
                          "be dropped; remove some, or raise --max-blocks",
                          segment.shape.max_blocks)};
  }
}

void open_books(const Segment& segment) {
  Lock locked(segment, {});
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const segment::Region arena = segment.layout.arenas[static_cast<std::size_t>(pool)];
    if (arena.size != 0) locked.extents(pool).format(txn(locked), arena.offset, arena.size);
  }
  segment.control.groups.take(txn(locked), {segment.groups, segment.groups->next});  // kUngrouped.
  txn(locked).commit();
}

void request_sweep(const Segment& segment) {
  segment.control.needs_sweep = true;
  segment.preamble.doorbell.notify();
}

void wake_all_workers(const Segment& segment) {
  for (segment::Signal& signal : segment.control.name_changed) signal.notify();
  segment.control.memory_changed.notify();
  segment.control.job_done.notify();
  segment.control.transit_changed.notify();
}

}  // namespace spillway::store
