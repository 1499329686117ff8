#include "shm/coordinator/persist/shard_snapshot.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {

void ShardSnapshot::take(const store::Locked& locked, std::uint32_t which,
                         const std::vector<store::Id>& blocks) {
  const segment::Segment& segment = locked.segment;
  shard = which;
  catalog_entries.clear();
  texts.clear();
  texts.reserve(blocks.size() * 2 * kMaxNameLength);  // So that no text moves.
  for (const store::Id id : blocks) {
    const std::size_t name_at = texts.size();
    store::append_name(segment, id, texts);
    const std::size_t group_at = texts.size();
    if (const store::Id group = store::group_of(segment, id); group != segment::kUngrouped)
      texts += store::group_name(segment, group);
    const store::BlockEntry& entry = locked.entry(id);
    const store::Times times = store::times_of(segment, id);
    const bool on_disk = entry.copy() == store::Copy::kPresent;
    catalog_entries.push_back({.name = std::string_view(texts).substr(name_at, group_at - name_at),
                               .group = std::string_view(texts).substr(group_at),
                               .level = entry.level,
                               .type = entry.type,
                               .size = segment.keys[id].extent.length(),
                               .sealed_at = times.sealed_at,
                               .expires_at = times.expires_at,
                               .copy = on_disk ? store::disk_copy_of(entry) : iouring::Location{}});
  }
  store::mark_unchanged(locked, shard);
}

void ShardSnapshot::add_to(Commit& commit) const {
  iouring::append_record(shard, catalog_entries, commit.records);
  commit.shards.push_back(shard);
  for (const iouring::CatalogEntry& catalog_entry : catalog_entries) {
    if (commit.files.empty() || commit.files.back() != catalog_entry.copy.file)
      commit.files.push_back(catalog_entry.copy.file);
  }
}

}  // namespace spillway::coordinator
