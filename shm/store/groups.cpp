#include "shm/store/groups.hpp"

#include "shm/segment/words.hpp"
#include "shm/store/blocks.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/name.hpp"

namespace spillway::store {
namespace {

alloc::Logged<Id>& group_bucket(const Locked& locked, std::uint32_t tag) {
  return locked.control.group_buckets[(tag >> 8U) % locked.control.group_buckets.size()];
}

}  // namespace

Id find_group(const Locked& locked, std::string_view name) {
  if (name.empty()) return segment::kUngrouped;
  const std::uint32_t tag = Name(name).tag;
  const segment::Group* groups = locked.segment.groups;
  Id id = group_bucket(locked, tag);
  while (id != kNil && !(groups[id].tag == tag && segment::holds_text(groups[id].name, name))) {
    id = groups[id].next;
  }
  return id;
}

Result<Id> find_or_add_group(Locked& locked, std::string_view name) {
  if (const Id known = find_group(locked, name); known != kNil) return known;
  if (Status room = locked.reserve_rows(segment::Table::kGroups); !room) return room;

  segment::Group* groups = locked.segment.groups;
  const Id id = locked.control.groups.take(txn(locked), {groups, groups->next});
  const std::uint32_t tag = Name(name).tag;
  segment::store_text(groups[id].name, name);
  txn(locked).init(groups[id].tag, tag);
  txn(locked).init(groups[id].level, Level::kNone);
  txn(locked).set(groups[id].next, group_bucket(locked, tag));
  txn(locked).set(group_bucket(locked, tag), id);
  return id;
}

void retire_group_if_unused(Locked& locked, Id group) {
  segment::Group* groups = locked.segment.groups;
  if (group == segment::kUngrouped || groups[group].members != 0 ||
      groups[group].expected_blocks != 0)
    return;
  alloc::Logged<Id>* link = &group_bucket(locked, groups[group].tag);
  while (*link != group) link = &groups[*link].next;
  txn(locked).set(*link, groups[group].next);
  locked.control.groups.give_back(txn(locked), {groups, groups->next}, group);
}

Status expect_blocks(Locked& locked, std::string_view name, std::uint64_t count) {
  if (count == 0 && find_group(locked, name) == kNil) return {};
  const Result<Id> group = find_or_add_group(locked, name);
  if (!group) return group.status();
  txn(locked).set(locked.segment.groups[*group].expected_blocks, count);
  retire_group_if_unused(locked, *group);
  txn(locked).commit();
  return {};
}

std::size_t remove_group(Locked& locked, std::string_view name) {
  const Id group = find_group(locked, name);
  if (group == kNil) return 0;
  const std::size_t count = locked.segment.groups[group].sealed_blocks;
  (void)expect_blocks(locked, name, 0);
  for (Id id = 1; locked.segment.groups[group].sealed_blocks > 0; ++id) {
    if (locked.entry(id).phase == Phase::kSealed && locked.entry(id).group == group)
      remove_block(locked, id);
  }
  return count;
}

std::string group_name(const Segment& segment, Id group) {
  return segment::load_text(segment.groups[group].name, segment.groups[group].tag & 0xffU);
}

}  // namespace spillway::store
