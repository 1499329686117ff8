#pragma once

#include <string>
#include <string_view>

#include "shm/store/lock.hpp"

// A group's record lives while it has a member or an expected count.
namespace spillway::store {

// kUngrouped for an empty name, kNil for an unknown one.
Id find_group(const Locked& locked, std::string_view name);
// Fails with kNoSpace, having changed nothing. Give a new group a member or a count, then commit.
Result<Id> find_or_add_group(Locked& locked, std::string_view name);
void retire_group_if_unused(Locked& locked, Id group);

// These commit.
Status expect_blocks(Locked& locked, std::string_view group, std::uint64_t count);
std::size_t remove_group(Locked& locked, std::string_view group);

std::string group_name(const Segment& segment, Id group);
// The group that a block of `group` may not evict.
inline Id spared_by(Id group) { return group == segment::kUngrouped ? kNil : group; }

}  // namespace spillway::store
