#include "shm/store/expiry/expiry.hpp"

#include <algorithm>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/internal/expiring.hpp"

namespace spillway::store {
namespace {

using segment::ExpiryHints;

// In both, 0 stands for never, and wraps to the latest time.
bool is_sooner(std::uint64_t time, std::uint64_t other) { return time - 1 < other - 1; }
bool has_come(std::uint64_t time, std::uint64_t now) { return time - 1 < now; }

// Stops early if `visit` returns false.
template <typename Visit>
void for_each_in_stripe(const Segment& segment, std::size_t stripe, Visit visit) {
  constexpr std::size_t kStride = ExpiryHints::kStripes * ExpiryHints::kRun;
  const std::size_t rows = segment.mapped_rows(Table::kExpiries);
  for (std::size_t run = stripe * ExpiryHints::kRun; run < rows; run += kStride) {
    const std::size_t end = std::min(run + ExpiryHints::kRun, rows);
    for (std::size_t id = run; id < end; ++id) {
      if (!visit(static_cast<Id>(id), segment.expiries[id].load(std::memory_order_relaxed))) return;
    }
  }
}

std::size_t stripes_in_use(const Segment& segment) {
  return std::min(ExpiryHints::kStripes,
                  segment.mapped_rows(Table::kExpiries) / ExpiryHints::kRun + 1);
}

// A hint rises only here. A stash sets a time and then reads the hint, so a second look finds any
// that the first has missed. Whoever takes the lock from the dead makes all hints due.
void renew_hint(const Locked& locked, std::size_t stripe) {
  for (int look = 0; look < (locked.control.open_stashes != 0 ? 2 : 1); ++look) {
    std::uint64_t soonest = look == 0 ? 0 : locked.control.expiry.stripes[stripe].get();
    for_each_in_stripe(locked.segment, stripe, [&](Id, std::uint64_t time) {
      if (is_sooner(time, soonest)) soonest = time;
      return true;
    });
    locked.control.expiry.stripes[stripe] = soonest;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    alloc::crash_point();
  }
}

void renew_soonest(const Locked& locked) {
  ExpiryHints& hints = locked.control.expiry;
  std::uint64_t soonest = 0;
  for (const std::uint64_t time : std::span(hints.stripes).first(stripes_in_use(locked.segment))) {
    if (is_sooner(time, soonest)) soonest = time;
  }
  hints.soonest = soonest;
}

}  // namespace

bool is_past_its_time(const Segment& segment, Id id) {
  return !segment.reaches(Table::kExpiries, id) ||
         has_come(expiry_of(segment, id), unix_milliseconds());
}

void set_expiry(Locked& locked, Id id, std::uint64_t expires_at) {
  ExpiryHints& hints = locked.control.expiry;
  // The hint for all goes first, as it must never be later than a stripe's.
  if (is_sooner(expires_at, hints.soonest)) {
    hints.soonest = expires_at;
    locked.wake_coordinator();
  }
  alloc::crash_point();
  auto& of_stripe = hints.stripes[ExpiryHints::stripe_of(id)];
  if (is_sooner(expires_at, of_stripe)) of_stripe = expires_at;
  txn(locked).announce(locked.segment.expiries[id], expires_at, 0);
}

bool try_set_expiry(const Segment& segment, alloc::Transaction& changes, Id id,
                    std::uint64_t expires_at) {
  if (id >= segment.mapped_rows(Table::kExpiries)) return false;
  changes.announce(segment.expiries[id], expires_at, 0);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!is_sooner(expires_at, segment.control.expiry.stripes[ExpiryHints::stripe_of(id)]))
    return true;
  segment.expiries[id] = 0;
  return false;
}

void distrust_expiry_hints(const Locked& locked) {
  if (locked.segment.mapped_rows(Table::kExpiries) == 0) return;
  ExpiryHints& hints = locked.control.expiry;
  hints.soonest = 1;
  for (auto& of_stripe : std::span(hints.stripes).first(stripes_in_use(locked.segment)))
    of_stripe = 1;
}

void expire(Locked& locked, Id id) {
  remove_block(locked, id);
  locked.control.statistics.expirations.add();
}

bool remove_or_expire(Locked& locked, Id id) {
  const bool live = !has_expired(locked, id);
  (live ? remove_block : expire)(locked, id);
  return live;
}

NameSite expire_and_locate(Locked& locked, Id id, const Name& name) {
  expire(locked, id);
  return locate(locked, name);
}

Result<std::size_t> remove_expired(Lock& lock, std::size_t most,
                                   const segment::WaitLimit& wait_limit) {
  constexpr std::uint32_t kWorkOfARun = 4;
  const auto runs = static_cast<std::uint32_t>(
      lock.segment.mapped_rows(Table::kExpiries) / (ExpiryHints::kStripes * ExpiryHints::kRun) + 1);
  ExpiryHints& hints = lock.control.expiry;
  const std::uint64_t now = unix_milliseconds();
  std::size_t removed = 0;
  Status status;
  // It goes on from where the last call stopped, so that no stripe waits behind busy ones.
  for (std::size_t left = stripes_in_use(lock.segment); left > 0 && removed < most; --left) {
    const std::size_t stripe = hints.cursor % stripes_in_use(lock.segment);
    hints.cursor = static_cast<std::uint32_t>(stripe + 1);
    if (!has_come(hints.stripes[stripe], now)) continue;
    for_each_in_stripe(lock.segment, stripe, [&](Id id, std::uint64_t time) {
      // One that a stash is changing keeps its stripe due.
      if (!has_come(time, now) || !try_latch_row(lock, id) ||
          !has_come(expiry_of(lock.segment, id), now))
        return true;
      expire(lock, id);
      status = lock.pace(wait_limit);
      return ++removed < most && status.ok();
    });
    if (!status) return status;
    renew_hint(lock, stripe);
    if (status = lock.pace(wait_limit, runs * kWorkOfARun); !status) return status;
  }
  renew_soonest(lock);
  return removed;
}

}  // namespace spillway::store
