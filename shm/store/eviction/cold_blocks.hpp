#pragma once

#include "shm/store/directory/directory.hpp"

// Keeping each pool's lists of its coldest blocks ready for those who evict.
namespace spillway::store {

inline alloc::UseColumns use_columns(const Segment& segment) {
  return {segment.stamps, segment.eviction_flags};
}
// `flags` are those of alloc::EvictionFlags that a candidate must have besides.
inline alloc::Filter candidates_of(Pool pool, Id exempt_group, std::uint32_t flags = 0) {
  const std::uint32_t in_pool = pool == Pool::kOffHeap ? alloc::EvictionFlags::kOffHeap : 0;
  return {alloc::EvictionFlags::kCandidate | in_pool | flags, exempt_group};
}
// What a pool could give up, if none of it proved to be pinned.
inline std::uint64_t evictable_bytes(const Segment& segment, Pool pool, Id exempt_group) {
  // Group 0 has nothing.
  const auto bytes = static_cast<std::int64_t>(
      segment.pool(pool).cached.evictable_bytes() -
      segment.groups[exempt_group].cached[static_cast<std::size_t>(pool)].evictable_bytes());
  return std::max<std::int64_t>(bytes, 0);  // A block may go before its stash's tally has come.
}

// Victims lie anywhere, so what the eviction of those after the first will touch is fetched in
// stages, each of which tells the addresses for the next. False if there are too few for that.
template <typename Ids>
bool prefetch_victims(const Segment& segment, const Ids& ids) {
  constexpr std::size_t kStages = 4;
  if (ids.size() <= kStages) return false;
  const auto fetch = [](const auto& word) { __builtin_prefetch(&word, 1); };
  const BucketShape shape = bucket_shape(segment);
  const auto bucket = [&](Id id) { return shape.index(hash_of(segment, id)); };
  // Without the lock, the table may have grown beyond what is mapped.
  const auto first_of = [&](Id id) {
    const std::uint32_t index = bucket(id);
    return index < segment.mapped_rows(Table::kBuckets)
               ? Bucket{segment.buckets[index].load(std::memory_order_relaxed)}.first()
               : kNil;
  };
  fetch(segment.keys[ids[4]]);
  fetch(segment.entries[ids[4]]);
  fetch(segment.stamps[ids[4]]);
  fetch(segment.eviction_flags[ids[4]]);
  fetch(segment.buckets[bucket(ids[3])]);
  fetch(*segment.writable(segment.keys[ids[3]].extent.start));  // Where a later put will write.
  __builtin_prefetch(&segment.keys[first_of(ids[2])]);
  if (const Id first = first_of(ids[1]); first < segment.mapped_rows(Table::kBlocks))
    __builtin_prefetch(&segment.keys[segment.keys[first].next.load(std::memory_order_relaxed)]);
  return true;
}

// How far the unpinned candidates with these flags fall short of `need`. It reads every pin, so
// call it without the lock.
std::uint64_t unpinned_shortfall(const Segment& segment, Pool pool, Id exempt_group,
                                 std::uint32_t flags, std::uint64_t need);
// Queues writes for about `bytes` of the coldest candidates with no disk copy, and returns the last
// of them, or kNil if there are none.
Result<Id> write_coldest(Lock& lock, Pool pool, Id exempt_group, std::uint64_t bytes,
                         const segment::WaitLimit& wait_limit);

// A worker lists only enough to go on with, until the coordinator has listed more.
inline constexpr std::size_t kColdBlocksInAHurry = 4096;
// While a group has all but a few of a pool's blocks, its list is spent after a put or two. This
// makes that list again from those few, and says whether it could.
bool relist_outside_group(Locked& locked, Pool pool);
// Whether it is that time. The pool then has no stashes, as they tell nobody of new blocks.
bool group_fills_pool(const Segment& segment, Pool pool);
// Unlocks if it has to look at every block.
Status rebuild(Lock& lock, Pool pool, alloc::ColdList& list, alloc::Filter filter,
               std::size_t wanted, const segment::WaitLimit& wait_limit);

// For the coordinator: rebuilds the lists that run low, and queues writes for the blocks that
// eviction will come to next, if workers have asked for either.
Status prepare_for_eviction(Lock& lock, Pool pool, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
