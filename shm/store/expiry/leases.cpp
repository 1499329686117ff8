#include "shm/store/expiry/leases.hpp"

#include <algorithm>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/statistics/group_history.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::store {
namespace {

Timeout host_time() {
  return std::chrono::floor<Timeout>(std::chrono::nanoseconds(monotonic_ns()));
}

// The millisecond that has begun does not count.
std::uint64_t lease_end_after(Timeout duration) {
  constexpr Timeout kLongest = std::chrono::years(100);  // Keeps the clock's nanoseconds in range.
  return static_cast<std::uint64_t>((host_time() + std::min(duration, kLongest)).count()) + 1;
}

// The hint goes first, so that a kill leaves it too early, and never too late.
void set_lease(Locked& locked, Id group, std::uint64_t ends) {
  auto& soonest = locked.control.expiry.soonest_lease;
  if (soonest == 0 || ends < soonest) {
    soonest = ends;
    locked.wake_coordinator();
  }
  segment::Group& leased = locked.segment.groups[group];
  if (leased.lease_ends == 0) txn(locked).set(leased.lease_noted, false);
  txn(locked).set(leased.lease_ends, ends);
  txn(locked).commit();
}

// The catalog may list blocks from before the lease, which a reboot would leave with none. A call
// that is cut short leaves this to the next renewal.
Status note_lease(Lock& lock, std::string_view name, const segment::WaitLimit& wait_limit) {
  const Id id = find_group(lock, name);
  segment::Group& group = lock.segment.groups[id];
  for (MemberSearch search(lock.segment, id);;) {
    if (find_group(lock, name) != id || group.lease_ends == 0 || group.lease_noted) return {};
    if (search.is_over()) break;
    if (const Id block = search.step(); block != kNil) note_change(lock, block);
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  txn(lock).set(group.lease_noted, true);
  txn(lock).commit();
  return {};
}

// The lease goes last, so that the next coordinator finishes what a killed one began.
Status remove_if_lapsed(Lock& lock, Id id, std::uint64_t now,
                        const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  segment::Group& group = segment.groups[id];
  const auto lapsed = [&] { return group.lease_ends != 0 && group.lease_ends <= now; };
  if (!lapsed()) return {};
  if (Status closed = close_stashes(lock, stashes_with(segment, id), wait_limit); !closed)
    return closed;
  for (MemberSearch search(segment, id); lapsed() && !search.is_over();) {
    const Id block = search.step();
    if (block != kNil && try_latch_row(lock, block) && is_member(segment, id, block))
      expire(lock, block);
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  if (!lapsed()) return {};
  // Nobody would remove what its writers have put meanwhile, or have yet to.
  if (group.sealed_blocks != 0 || group.drafts != 0 || stashes_with(segment, id) != 0) {
    set_lease(lock, id, lease_end_after(std::chrono::seconds(1)));
    return {};
  }
  txn(lock).set(group.expected_blocks, std::uint64_t{0});
  txn(lock).set(group.lease_ends, std::uint64_t{0});
  forget_history(lock, group_name(lock.segment, id));
  retire_group_if_unused(lock, id);
  txn(lock).commit();
  return {};
}

}  // namespace

Status lease_group(Lock& lock, std::string_view name, Timeout duration,
                   const segment::WaitLimit& wait_limit) {
  return lease_group_until(lock, name, lease_end_after(duration), wait_limit);
}

Status lease_group_until(Lock& lock, std::string_view name, std::uint64_t ends,
                         const segment::WaitLimit& wait_limit) {
  if (find_group(lock, name) == kNil) {
    if (Status room = ensure_free_row(lock, Table::kGroups, wait_limit); !room) return room;
  }
  set_lease(lock, find_or_add_group(lock, name), ends);
  return lock.segment.shape.persistent != 0 ? note_lease(lock, name, wait_limit) : Status();
}

std::optional<segment::Clock::time_point> soonest_lease_end(const Segment& segment) {
  const std::uint64_t soonest = segment.control.expiry.soonest_lease;
  if (soonest == 0) return std::nullopt;
  return segment::Clock::time_point(Timeout(soonest) + os::monotonic_offset());
}

Status remove_lapsed_groups(Lock& lock, const segment::WaitLimit& wait_limit) {
  const auto now = static_cast<std::uint64_t>(host_time().count());
  for (Id id = segment::kUngrouped + 1; id <= lock.control.groups.high_water; ++id) {
    if (Status removed = remove_if_lapsed(lock, id, now, wait_limit); !removed) return removed;
  }
  // In one hold of the lock, as a lease that began during a pause may end first.
  std::uint64_t soonest = 0;
  for (Id id = segment::kUngrouped + 1; id <= lock.control.groups.high_water; ++id) {
    const std::uint64_t ends = lock.segment.groups[id].lease_ends;
    if (ends != 0 && (soonest == 0 || ends < soonest)) soonest = ends;
  }
  lock.control.expiry.soonest_lease = soonest;
  return {};
}

}  // namespace spillway::store
