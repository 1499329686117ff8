#pragma once

#include <string>
#include <string_view>

#include "shm/segment/layout/words.hpp"
#include "shm/store/transactions/lock.hpp"

// A group's record lives while it has a member, an expected count or a lease, or a stash has
// tallies for it.
namespace spillway::store {

// kUngrouped for an empty name, kNil for an unknown one.
Id find_group(const Locked& locked, std::string_view name);
std::string group_name(const Segment& segment, Id group);
inline bool has_name(const segment::Group& group, std::string_view name) {
  return group.name_length == name.size() && segment::holds_text(group.name, name);
}
inline bool is_in_use(const segment::Group& group) {
  return group.sealed_blocks != 0 || group.drafts != 0 || group.expected_blocks != 0 ||
         group.lease_ends != 0;
}
// The group that a block of `group` may not evict.
inline Id exempted_by(Id group) { return group == segment::kUngrouped ? kNil : group; }

// Removes a block whose only copy is damaged.
void lose_block(Locked& locked, Id id);

Status expect_blocks(Lock& lock, std::string_view name, std::uint64_t count,
                     const segment::WaitLimit& wait_limit);
// Returns how many blocks it removed. Those that are sealed meanwhile may stay.
Result<std::size_t> remove_group(Lock& lock, std::string_view name,
                                 const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
