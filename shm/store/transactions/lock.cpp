#include "shm/store/transactions/lock.hpp"

#include <bit>

#include "shm/store/expiry/expiry.hpp"
#include "shm/store/transactions/reaper.hpp"

namespace spillway::store {

Status Lock::acquire_slowly(const segment::WaitLimit& wait_limit) {
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  const auto acquired =
      segment::lock_word(control.lock, self_, segment, wait_limit, "the store's lock");
  if (!acquired) return acquired.status();
  if (*acquired == segment::Acquired::kFromTheDead) {
    ++control.growth;  // It may have added rows and not said so.
    if (Status mapped = segment.catch_up(); !mapped) {
      // We cannot reach all that it changed, so the lock goes back to a dead holder.
      control.lock = segment::Tenure{self_.slot, self_.incarnation - 1}.word();
      return mapped;
    }
    control.journal.recover();
    for (segment::PoolControl& pool : control.pools) pool.returns.void_all_lists();
    if (control.open_stashes != 0) distrust_expiry_hints(*this);
    control.statistics.lock_takeovers.add();
    // It may have died between two transactions of one job, or before its wake-ups.
    control.needs_cleanup = true;
    wake_ = kCoordinator | kMemory | kJobs | kLatched;
    woken_names_ = ~std::uint64_t{0};
  }
  return enter();
}

bool Lock::is_too_late() {
  if (self_.slot < segment::kFirstWorkerSlot || segment.preamble.stop_requested == 0) return false;
  // In this order, as a coordinator marks the store as stopped before it ends.
  if (segment.file.is_locked(segment::kCoordinatorSlot) || segment.stopped()) return true;
  // It died first, so the store stays. Its successor needs this lock before it can begin a stop.
  segment.preamble.stop_requested = 0;
  return false;
}

Status Lock::catch_up() {
  if (is_too_late()) {
    release();
    return {Code::kNoStore, "store " + segment.file.name().text() +
                                " is being stopped; attach again once it is served"};
  }
  if (Status mapped = segment.has_grown() ? segment.catch_up() : Status(); !mapped) {
    release();
    return mapped;
  }
  // Cleared first, so that a flag raised meanwhile is not lost.
  if (control.needs_cleanup && control.needs_cleanup.exchange(false)) clean_up_abandoned(*this);
  return {};
}

Status Lock::let_others_in(const segment::WaitLimit& wait_limit) {
  release(segment::Next::kASleeper);
  return acquire(wait_limit);
}

void Locked::roll_back() {
  control.journal.recover();
  txn_ = alloc::Transaction(control.journal);
}

void Lock::release(segment::Next next) {
  if (txn_.open()) roll_back();  // Only an exception gets here.
  held_ = false;
  const std::uint8_t wake = std::exchange(wake_, 0);
  if ((wake & kLatched) != 0)
    control.latching_holds.store(control.latching_holds + 1, std::memory_order_release);
  segment::unlock_word(control.lock, self_, next);
  // Some waiters look without the lock. The unlock has put what we published before these reads.
  if ((wake & kCoordinator) != 0) segment.preamble.doorbell.notify();
  if ((wake & kMemory) != 0) control.memory_changed.notify();
  if ((wake & kJobs) != 0) control.job_done.notify();
  for (; woken_names_ != 0; woken_names_ &= woken_names_ - 1) {
    control.notify_name(static_cast<std::size_t>(std::countr_zero(woken_names_)));
  }
}

void request_cleanup(const Segment& segment) {
  segment.control.needs_cleanup = true;
  segment.preamble.doorbell.notify();
}

void wake_all_workers(const Segment& segment) {
  for (segment::Signal& signal : segment.control.name_changed) signal.notify();
  segment.control.watched_name_changed.notify();
  segment.control.memory_changed.notify();
  segment.control.job_done.notify();
}

}  // namespace spillway::store
