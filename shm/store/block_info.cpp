#include "shm/store/block_info.hpp"

#include "shm/store/groups.hpp"
#include "shm/store/life.hpp"

namespace spillway::store {

std::optional<BlockInfo> describe(const Segment& segment, const Found& found) {
  const BlockEntry& entry = segment.entries[found.id];
  const Stage stage = entry.stage;
  const Id group = group_of(segment, found.id);
  BlockInfo info{
      .name = name_of(segment, found.id),
      .group = segment.reaches(Table::kGroups, group) ? group_name(segment, group) : "",
      .size = segment.keys[found.id].extent.length(),
      .level = entry.level,
      .type = entry.type,
      .in_memory = is_cached(stage),
      .on_disk = stage.copy == Copy::kPresent,
      .owned = entry.owned,
  };
  return unchanged(segment, found) ? std::optional(std::move(info)) : std::nullopt;
}

}  // namespace spillway::store
