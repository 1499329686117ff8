#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "shm/segment/words.hpp"
#include "shm/store/lock.hpp"

// A group's record lives while it has a member, an expected count or a lease, or a stash has
// tallies for it.
namespace spillway::store {

// kUngrouped for an empty name, kNil for an unknown one.
Id find_group(const Locked& locked, std::string_view name);
std::string group_name(const Segment& segment, Id group);
inline bool has_name(const segment::Group& group, std::string_view name) {
  return group.name_length == name.size() && segment::holds_text(group.name, name);
}
// The group that a block of `group` may not evict.
inline Id spared_by(Id group) { return group == segment::kUngrouped ? kNil : group; }

// For reports, once a block has gone that nobody removed. The group may have gone with it.
inline void note_loss(const Locked& locked, Id group, std::uint64_t count = 1) {
  alloc::Hint<std::uint64_t>& lost = locked.segment.groups[group].lost_blocks;
  lost = lost + count;
}
[[gnu::noinline]] void note_lost_group(const Locked& locked, Id group);
inline void note_drops(const Locked& locked, Id group, std::uint64_t count) {
  note_loss(locked, group, count);
  locked.control.statistics.last_drop_at.set(1000 * static_cast<std::uint64_t>(std::time(nullptr)));
  if (group != segment::kUngrouped && locked.segment.groups[group].sealed_blocks == 0)
    note_lost_group(locked, group);
}
// Removes a block whose only copy is damaged.
void lose_block(Locked& locked, Id id);

Status expect_blocks(Lock& lock, std::string_view name, std::uint64_t count,
                     const segment::Patience& patience);
// Returns how many blocks it removed. Those that are sealed meanwhile may stay.
Result<std::size_t> remove_group(Lock& lock, std::string_view name,
                                 const segment::Patience& patience);

}  // namespace spillway::store
