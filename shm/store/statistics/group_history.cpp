#include "shm/store/statistics/group_history.hpp"

#include <algorithm>
#include <ctime>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/hits.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

using segment::EmptiedGroups;
using segment::GroupHistory;

std::uint64_t coarse_unix_milliseconds() {
  return 1000 * static_cast<std::uint64_t>(std::time(nullptr));
}

alloc::Hint<std::uint8_t>& lost_names_like(const Segment& segment, Id id) {
  auto& counts = segment.control.statistics.lost_names;
  return counts[hash_of(segment, id) % counts.size()];
}

// `hits` is added, so that a record's offsets become counts and counts become offsets.
void copy(const GroupHistory& from, GroupHistory& to, const GetCounts& hits) {
  to.memory_hits = from.memory_hits + hits.memory_hits;
  to.disk_hits = from.disk_hits + hits.disk_hits;
  to.lost_blocks = from.lost_blocks.get();
  to.missing_blocks = from.missing_blocks.get();
  to.last_loss_at = from.last_loss_at.get();
}

std::optional<std::size_t> find_emptied(const Locked& locked, std::uint32_t hash,
                                        std::string_view name) {
  const EmptiedGroups& emptied = locked.control.statistics.emptied_groups;
  for (std::size_t row = 0; row < emptied.rows.size(); ++row) {
    if (emptied.hashes[row] == hash && segment::load_text(emptied.rows[row].name) == name)
      return row;
  }
  return std::nullopt;
}

void erase_emptied(const Locked& locked, std::uint32_t hash, std::string_view name) {
  if (const auto row = find_emptied(locked, hash, name))
    locked.control.statistics.emptied_groups.hashes[*row] = 0;
}

}  // namespace

void note_loss(const Locked& locked, Id id) {
  mark_lost(locked.segment, id);
  count_losses(locked, group_of(locked.segment, id), 1, 0);
}

// The group's line is written once a second, as all its writers read it.
void mark_lost(const Segment& segment, Id id) {
  const Id group = group_of(segment, id);
  alloc::Hint<std::uint64_t>& last_loss_at = segment.groups[group].history.last_loss_at;
  if (const std::uint64_t now = coarse_unix_milliseconds(); last_loss_at != now) last_loss_at = now;
  if (group == segment::kUngrouped) return;
  if (auto& count = lost_names_like(segment, id); count != UINT8_MAX) count = count + 1;
}

void count_losses(const Locked& locked, Id group, std::uint64_t lost, std::uint64_t put_again) {
  if (lost == 0 && put_again == 0) return;
  GroupHistory& history = locked.segment.groups[group].history;
  history.lost_blocks = history.lost_blocks + lost;
  if (group != segment::kUngrouped)
    history.missing_blocks = history.missing_blocks + lost - put_again;
}

void note_drops(const Locked& locked) {
  locked.control.statistics.last_drop_at.set(coarse_unix_milliseconds());
}

std::uint64_t missing_blocks_of(const Segment& segment, Id group) {
  if (group == segment::kUngrouped) return 0;
  std::uint64_t missing = segment.groups[group].history.missing_blocks;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    missing += unfolded(segment, pool, group, segment::Tally::kDroppedBlocks) -
               unfolded(segment, pool, group, segment::Tally::kLostAndPutAgain);
  }
  return static_cast<std::uint64_t>(std::max<std::int64_t>(0, static_cast<std::int64_t>(missing)));
}

// A new name can pass for a lost one, the more often the more are lost. A full count stays full.
bool take_mark_of_loss(const Segment& segment, Id group, Id id) {
  // It is an estimate, so with many missing the lines of other stashes are not read.
  constexpr std::int64_t kSurelySome = 1024;
  auto& count = lost_names_like(segment, id);
  const auto folded = static_cast<std::int64_t>(segment.groups[group].history.missing_blocks.get());
  if (count == 0 || (folded < kSurelySome && missing_blocks_of(segment, group) == 0)) return false;
  if (count != UINT8_MAX) count = count - 1;
  return true;
}

// What was kept stays there, as this transaction may yet be rolled back.
void resume_history(const Locked& locked, Id group) {
  static const GroupHistory none{};
  segment::Group& record = locked.segment.groups[group];
  const auto kept = find_emptied(locked, record.hash, group_name(locked.segment, group));
  const GetCounts earlier = hits_in_row(locked.segment, group);
  copy(kept ? locked.control.statistics.emptied_groups.rows[*kept].history : none, record.history,
       {.memory_hits = -earlier.memory_hits, .disk_hits = -earlier.disk_hits});
}

void keep_history(const Locked& locked, Id group) {
  const segment::Group& record = locked.segment.groups[group];
  const std::string name = group_name(locked.segment, group);
  erase_emptied(locked, record.hash, name);
  const GroupHistory& history = record.history;
  const GetCounts hits = hits_in_row(locked.segment, group);
  const bool has_lost = history.lost_blocks != 0;
  if (!has_lost && history.memory_hits + hits.memory_hits + history.disk_hits + hits.disk_hits == 0)
    return;
  EmptiedGroups& emptied = locked.control.statistics.emptied_groups;
  segment::Counter& kept = emptied.kept[has_lost ? 1 : 0];
  const std::size_t row = (has_lost ? EmptiedGroups::kRing : 0) + kept % EmptiedGroups::kRing;
  emptied.hashes[row] = 0;
  segment::store_text(emptied.rows[row].name, name);
  emptied.rows[row].level = record.level;
  copy(history, emptied.rows[row].history, hits);
  emptied.hashes[row] = record.hash;
  kept.add();
}

void forget_history(const Locked& locked, std::string_view name) {
  const std::uint32_t hash = Name(name).hash;
  erase_emptied(locked, hash, name);
  if (const Id group = find_group(locked, name); group > segment::kUngrouped)
    resume_history(locked, group);
}

}  // namespace spillway::store
