#include "shm/store/block_info.hpp"

#include "shm/store/groups.hpp"

namespace spillway::store {

std::optional<BlockInfo> describe(const Segment& segment, const Found& found) {
  const BlockEntry& entry = segment.entries[found.id];
  BlockInfo info{
      .name = name_of(segment, found.id),
      .group = group_name(segment, entry.group),
      .size = segment.keys[found.id].size,
      .level = entry.level,
      .type = entry.type,
      .in_memory = found.state.has(BlockState::kResident) || segment.control.move.block == found.id,
      .on_disk = entry.copy == Copy::kPresent,
      .owned = entry.owned,
  };
  return unchanged(segment, found) ? std::optional(std::move(info)) : std::nullopt;
}

}  // namespace spillway::store
