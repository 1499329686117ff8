#include "shm/store/directory/block_info.hpp"

#include <algorithm>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {

std::optional<BlockInfo> describe(const Segment& segment, const Found& found) {
  const BlockEntry& entry = segment.entries[found.id];
  const Condition condition = entry.condition;
  const Id group = group_of(segment, found.id);
  const Times times = times_of(segment, found.id);
  // The clock may have been set back.
  const std::uint32_t now = std::max(times_from_now().sealed_at, times.sealed_at);
  BlockInfo info{
      .name = name_of(segment, found.id),
      .group = segment.reaches(Table::kGroups, group) ? group_name(segment, group) : "",
      .size = segment.keys[found.id].extent.length(),
      .level = entry.level,
      .type = entry.type,
      .in_memory = is_cached(condition),
      .on_disk = is_on_disk(condition),
      .owned = entry.owned,
      .age = std::chrono::seconds(now - times.sealed_at),
  };
  if (times.expires_at != 0) {
    // It was found unexpired, so it shows as that.
    const std::uint64_t left =
        times.expires_at - std::min(unix_milliseconds(), times.expires_at - 1);
    info.ttl = Timeout(std::min<std::uint64_t>(left, kForever.count()));
  }
  return unchanged(segment, found) ? std::optional(std::move(info)) : std::nullopt;
}

}  // namespace spillway::store
