#include "shm/store/blocks/groups.hpp"

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/group_history.hpp"

namespace spillway::store {
namespace {

alloc::Logged<Id>& group_bucket(const Locked& locked, std::uint32_t hash) {
  return locked.control.group_buckets[hash % locked.control.group_buckets.size()];
}

}  // namespace

Id find_group(const Locked& locked, std::string_view name) {
  if (name.empty()) return segment::kUngrouped;
  const std::uint32_t hash = Name(name).hash;
  const segment::Group* groups = locked.segment.groups;
  Id id = group_bucket(locked, hash);
  while (id != kNil && !(groups[id].hash == hash && has_name(groups[id], name))) {
    id = groups[id].next;
  }
  return id;
}

[[gnu::noinline]] Id find_or_add_group(Locked& locked, std::string_view name) {
  if (const Id known = find_group(locked, name); known != kNil) return known;
  segment::Group* groups = locked.segment.groups;
  const Id id = locked.control.groups.take(txn(locked), {groups, groups->next});
  const std::uint32_t hash = Name(name).hash;
  segment::store_text(groups[id].name, name);
  txn(locked).init(groups[id].hash, hash);
  txn(locked).init(groups[id].name_length, static_cast<std::uint32_t>(name.size()));
  txn(locked).init(groups[id].level, Level::kNone);
  resume_history(locked, id);
  for (auto& word : groups[id].stripes) word.store(0, std::memory_order_relaxed);
  txn(locked).set(groups[id].next, group_bucket(locked, hash));
  txn(locked).set(group_bucket(locked, hash), id);
  return id;
}

void retire_group_if_unused(Locked& locked, Id group) {
  segment::Group* groups = locked.segment.groups;
  if (group == segment::kUngrouped || is_in_use(groups[group]) ||
      stashes_with(locked.segment, group) != 0) {
    return;
  }
  keep_history(locked, group);
  alloc::Logged<Id>* link = &group_bucket(locked, groups[group].hash);
  while (*link != group) link = &groups[*link].next;
  txn(locked).set(*link, groups[group].next);
  locked.control.groups.give_back(txn(locked), {groups, groups->next}, group);
}

std::string group_name(const Segment& segment, Id group) {
  return segment::load_text(segment.groups[group].name, segment.groups[group].name_length);
}

void lose_block(Locked& locked, Id id) {
  note_loss(locked, id);
  remove_block(locked, id);
}

Status expect_blocks(Lock& lock, std::string_view name, std::uint64_t count,
                     const segment::WaitLimit& wait_limit) {
  if (find_group(lock, name) == kNil) {
    if (count == 0) return {};
    if (Status room = ensure_free_row(lock, Table::kGroups, wait_limit); !room) return room;
  }
  const Id group = find_or_add_group(lock, name);
  txn(lock).set(lock.segment.groups[group].expected_blocks, count);
  retire_group_if_unused(lock, group);
  txn(lock).commit();
  return {};
}

Result<std::size_t> remove_group(Lock& lock, std::string_view name,
                                 const segment::WaitLimit& wait_limit) {
  if (Status withdrawn = expect_blocks(lock, name, 0, wait_limit); !withdrawn) return withdrawn;
  const Id group = find_group(lock, name);
  // Or they would keep its record.
  Status status =
      group == kNil ? Status() : close_stashes(lock, stashes_with(lock.segment, group), wait_limit);
  const auto is_there = [&] { return status && group != kNil && find_group(lock, name) == group; };
  std::size_t removed = 0;
  for (MemberSearch search(lock.segment, group); is_there() && !search.is_over();) {
    if (const Id id = search.step(); id != kNil) {
      status = latch_row(lock, id, wait_limit);
      // The row may be another block's by now.
      if (is_there() && try_latch_row(lock, id) && is_member(lock.segment, group, id))
        removed += remove_or_expire(lock, id) ? 1 : 0;
    }
    if (status) status = lock.pace(wait_limit);
  }
  if (!status) return status;
  forget_history(lock, name);
  forget_ghosts_of_group(lock.segment, Name(name).hash);
  return removed;
}

}  // namespace spillway::store
