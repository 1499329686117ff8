#include "shm/store/cache.hpp"

#include "shm/store/directory.hpp"
#include "shm/store/internal/transaction.hpp"

namespace spillway::store {
namespace {

void file(Locked& locked, Id id) {
  const BlockEntry& entry = locked.entry(id);
  // Racing readers can store their stamps out of order, and a walk needs filings to only rise.
  const std::uint64_t stamp =
      std::max(locked.segment.stamps[id].load(std::memory_order_relaxed), entry.lru.key.get());
  lru_of(locked.segment, entry.pool).insert(txn(locked), entry.group, id, stamp, entry.charged);
}

void unfile(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  if (entry.parked) {
    locked.control.watched.erase(txn(locked), locked.list_links(), id);
    txn(locked).set(entry.parked, false);
  } else {
    lru_of(locked.segment, entry.pool).erase(txn(locked), entry.group, id, entry.charged);
  }
}

// `sign` is 1 or -1; the sums wrap as intended.
void tally(Locked& locked, const BlockEntry& entry, int sign) {
  segment::PoolControl& pool = locked.segment.pool(entry.pool);
  auto& group =
      locked.segment.groups[entry.group].pools[static_cast<std::size_t>(entry.pool.get())];
  const auto one = static_cast<std::uint32_t>(sign);
  txn(locked).add(group.cached_blocks, one);
  txn(locked).add(group.cached_bytes, entry.charged * static_cast<std::uint64_t>(sign));
  if (traits(entry.level).disk) {
    txn(locked).add(pool.spillable_blocks, one);
  } else {
    txn(locked).add(pool.droppable_blocks, one);
    txn(locked).add(group.droppable_blocks, one);
  }
}

}  // namespace

alloc::Lru lru_of(const Segment& segment, Pool pool) {
  alloc::LruGroup& first = segment.groups->pools[static_cast<std::size_t>(pool)].lru;
  return {segment.pool(pool).lru,
          {segment.groups, first},
          {segment.groups, first.node},
          {segment.entries, segment.entries->lru}};
}

void enter_cache(Locked& locked, Id id) {
  touch(locked.segment, id);
  file(locked, id);
  tally(locked, locked.entry(id), 1);
}

void leave_cache(Locked& locked, Id id) {
  unfile(locked, id);
  tally(locked, locked.entry(id), -1);
}

void refile(Locked& locked, Id id) {
  unfile(locked, id);
  file(locked, id);
}

void park(Locked& locked, Id id) {
  unfile(locked, id);
  txn(locked).set(locked.entry(id).parked, true);
  locked.control.watched.push_back(txn(locked), locked.list_links(), id);
  republish(locked, id);
}

void unpark(Locked& locked, Id id) {
  refile(locked, id);
  republish(locked, id);
}

}  // namespace spillway::store
