#pragma once

#include <optional>
#include <string_view>

#include "shm/store/transactions/lock.hpp"

// Groups that are removed unless somebody keeps asking for them. A lease does not outlive a reboot,
// so it goes by the host's monotonic clock, and a persistent store does not keep its blocks.
namespace spillway::store {

// Begins or renews the group's lease, which then ends `duration` from now.
Status lease_group(Lock& lock, std::string_view name, Timeout duration,
                   const segment::WaitLimit& wait_limit);
// The same with the end given, as in segment::Group.
Status lease_group_until(Lock& lock, std::string_view name, std::uint64_t ends,
                         const segment::WaitLimit& wait_limit);

// Needs no lock. No lease ends sooner than this, by this process's clock.
std::optional<segment::Clock::time_point> soonest_lease_end(const Segment& segment);

Status remove_lapsed_groups(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
