#pragma once

#include <cstdint>
#include <vector>

#include "iouring/format/location.hpp"
#include "shm/store/directory/directory.hpp"

// The segment's side of a persistent store. Changes are noted by shard, and not by row, because a
// name stays in its shard however often its block is replaced.
namespace spillway::store {

inline bool is_lasting(const BlockEntry& entry) { return traits(entry.level).disk && !entry.owned; }

// Its share of Saving::lasting_bytes.
inline std::uint64_t lasting_bytes_of(const Segment& segment, Id id) {
  return state_of(segment, id).name_length() + segment.keys[id].extent.length();
}

// Has the next save look at this block.
void note_change(Locked& locked, Id id);
// In the transaction in which a block becomes sealed (1) or ceases to be (-1).
[[gnu::noinline]] void note_sealing(Locked& locked, Id id, int change);

// For the coordinator, with or without the lock.
void mark_changed(const Segment& segment, std::uint32_t shard);
std::vector<std::uint32_t> take_changed_shards(const Segment& segment);
// For a shard whose blocks the caller is noting down under this hold of the lock.
void mark_unchanged(const Locked& locked, std::uint32_t shard);

// Its sealed, lasting blocks, but for those of leased groups.
void find_in_shard(const Locked& locked, std::uint32_t shard, std::vector<Id>& blocks);

// Keeps a resident block's bytes in place, as a view would, even if it is replaced.
void begin_keeping(Locked& locked, Id id);
// Says whether the block took `copy` for its own. It does if it is still sealed, and has none.
bool end_keeping(Locked& locked, Id id, const std::optional<iouring::Location>& copy);

// For a new coordinator, as the last may have died with changes that it had taken and not saved.
Status mark_all_changed(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
