#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "shm/store/directory/directory.hpp"

// A ghost is the size and last use of a block that was lost or refused for lack of room. It tells a
// miss that a larger pool would have avoided from one that no size would. Only names whose hash is
// under a limit get one, so that a fixed table covers several times the blocks that the store has.
// None of this needs the lock.
namespace spillway::store {

inline bool may_have_ghost(const Segment& segment, std::uint32_t hash) {
  return hash < segment.control.activity.ghost_hash_limit;
}
double names_per_ghost(const Segment& segment);
// Its row, unless it would have expired by now.
std::optional<std::size_t> find_ghost(const Segment& segment, std::uint32_t hash);

// Of the name of a block's group, which outlives that group's row. 0 for none.
std::uint32_t group_hash_of(const Segment& segment, Id id);

[[gnu::noinline]] void add_ghost(const Segment& segment, Id id, std::uint64_t size,
                                 std::uint64_t stamp);
// For a sealed block that is about to go.
inline void leave_ghost(const Segment& segment, Id id) {
  if (segment.control.activity.ghost_hash_limit == 0 ||
      may_have_ghost(segment, hash_of(segment, id))) {
    add_ghost(segment, id, segment.keys[id].extent.size(),
              segment.stamps[id].load(std::memory_order_relaxed));
  }
}
void leave_ghost_of_draft(const Segment& segment, Id id, std::uint64_t size);

[[gnu::noinline]] void remove_ghost(const Segment& segment, std::uint32_t hash);
// For a name that is put again.
inline void forget_ghost(const Segment& segment, std::uint32_t hash) {
  if (may_have_ghost(segment, hash)) remove_ghost(segment, hash);
}
void forget_ghosts_of_group(const Segment& segment, std::uint32_t group_hash);

}  // namespace spillway::store
