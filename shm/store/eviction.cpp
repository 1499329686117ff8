#include "shm/store/eviction.hpp"

#include <vector>

#include "shm/store/blocks.hpp"
#include "shm/store/cache.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/events.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/memory.hpp"
#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

// The unpinned blocks in true order of use. It puts the order right as it goes, which is the work
// that gets left undone.
class Candidates {
 public:
  Candidates(Locked& locked, Pool pool, Id spared_group)
      : locked_(locked),
        lru_(lru_of(locked.segment, pool)),
        walk_(lru_, spared_group),
        started_(next_stamp(locked.segment)) {}

  const alloc::Lru& lru() const { return lru_; }

  Id next() {
    for (Id id = walk_.peek(); id != kNil; id = walk_.peek()) {
      const std::uint64_t filed = locked_.entry(id).lru.key;
      // Uses since the walk began are not chased, or busy readers could keep it going for ever.
      if (filed < started_ && filed < locked_.segment.stamps[id].load(std::memory_order_relaxed)) {
        refile(locked_, id);
        txn(locked_).commit();
      } else if (is_pinned(locked_.segment, id)) {
        park(locked_, id);
        txn(locked_).commit();
        settle(locked_, id);  // In case the pin went before it could see the flag.
      } else {
        walk_.pass();
        return id;
      }
    }
    return kNil;
  }

 private:
  Locked& locked_;
  alloc::Lru lru_;
  alloc::Lru::Walk walk_;
  std::uint64_t started_;
};

// Empty if all candidates together fall short.
std::vector<Id> choose_victims(Locked& locked, Pool pool, std::uint64_t need, Id spared_group) {
  Candidates candidates(locked, pool, spared_group);
  std::vector<Id> victims;
  for (std::uint64_t total = 0; total < need;) {
    const Id id = candidates.lru().bytes_outside(spared_group) < need ? kNil : candidates.next();
    if (id == kNil) return {};
    victims.push_back(id);
    total += locked.entry(id).charged;
  }
  return victims;
}

bool lacks_copy(const BlockEntry& entry) {
  return traits(entry.level).disk && entry.copy != Copy::kPresent;
}

// False if a reader got there first.
bool push_out(Locked& locked, Id id) {
  withdraw(locked, id);
  if (is_pinned(locked.segment, id)) {
    republish(locked, id);
    txn(locked).commit();
    return false;
  }
  const bool on_disk = traits(locked.entry(id).level).disk;
  const std::uint64_t size = locked.segment.keys[id].size;
  leave_cache(locked, id);
  release_memory(locked, id);
  txn(locked).add(locked.control.statistics.evictions, 1);
  if (on_disk) {
    republish(locked, id);
  } else {
    txn(locked).add(locked.control.statistics.drops, 1);
    doom(locked, id);
  }
  txn(locked).commit();

  record_event(locked, on_disk ? Event::kEvicted : Event::kDropped, id, size);
  if (locked.evictions != nullptr)
    locked.evictions->push_back({name_of(locked.segment, id), size, on_disk});
  settle(locked, id);
  return true;
}

EvictionOutcome request_missing_copies(Locked& locked, const std::vector<Id>& victims) {
  EvictionOutcome outcome;
  for (const Id id : victims) {
    const BlockEntry& entry = locked.entry(id);
    if (lacks_copy(entry) || locked.control.move.block == id) outcome.wait_for = id;
    if (entry.copy == Copy::kFailed) outcome.write_failed = true;
    if (lacks_copy(entry) && (entry.copy == Copy::kNone || entry.copy == Copy::kFailed)) {
      queue_write(locked, id);
      txn(locked).commit();
    }
  }
  return outcome;
}

}  // namespace

EvictionOutcome evict(Locked& locked, Pool pool, std::uint64_t need, Id spared_group) {
  while (need > 0) {
    const std::vector<Id> victims = choose_victims(locked, pool, need, spared_group);
    if (victims.empty()) return {};
    if (const auto outcome = request_missing_copies(locked, victims); outcome.wait_for != kNil) {
      note_pressure(locked, pool, need, spared_group);
      return outcome;
    }
    for (const Id id : victims) {
      const std::uint64_t freed = locked.entry(id).charged;
      if (!push_out(locked, id)) break;
      need -= std::min(need, freed);
    }
  }
  return {.done = true};
}

bool still_busy(const Segment& segment, Id victim) {
  const Copy copy = segment.entries[victim].copy;
  return copy == Copy::kQueued || copy == Copy::kWriting || segment.control.move.block == victim;
}

bool drop_one_block(Locked& locked, Id spared_group) {
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const auto& own = locked.segment.groups[spared_group].pools[static_cast<std::size_t>(pool)];
    if (locked.segment.pool(pool).droppable_blocks == own.droppable_blocks) continue;
    Candidates candidates(locked, pool, spared_group);
    for (Id id = candidates.next(); id != kNil; id = candidates.next()) {
      if (!traits(locked.entry(id).level).disk && locked.control.move.block != id &&
          push_out(locked, id)) {
        return true;
      }
    }
  }
  return false;
}

void write_ahead(Locked& locked, Pool pool_id) {
  const segment::PoolControl& pool = locked.segment.pool(pool_id);
  Candidates candidates(locked, pool_id, pool.write_ahead_spares);
  std::uint64_t ready = pool.ledger.free();
  for (std::uint64_t seen = 0; ready < write_ahead_window(pool) && seen < kWriteAheadBlocks;
       ++seen) {
    const Id id = candidates.next();
    if (id == kNil) return;
    const BlockEntry& entry = locked.entry(id);
    ready += entry.charged;
    if (lacks_copy(entry) && entry.copy == Copy::kNone) {
      queue_write(locked, id);
      txn(locked).commit();
    }
  }
}

}  // namespace spillway::store
