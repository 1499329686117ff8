#include "shm/store/persist/shards.hpp"

#include <bit>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

using iouring::kShardCount;
using iouring::shard_of;

std::uint64_t shard_bit(std::uint32_t shard) { return std::uint64_t{1} << shard % 64; }

void find_in_bucket(const Locked& locked, std::uint32_t bucket, std::uint32_t shard,
                    std::vector<Id>& blocks) {
  const Segment& segment = locked.segment;
  for (auto id = static_cast<Id>(segment.buckets[bucket]); id != kNil; id = segment.keys[id].next) {
    if (shard_of(segment.keys[id].hash) == shard && locked.entry(id).phase() == Phase::kSealed &&
        is_lasting(locked.entry(id)) && segment.groups[group_of(segment, id)].lease_ends == 0) {
      blocks.push_back(id);
    }
  }
}

}  // namespace

// A notice of what is then rolled back does no harm.
void note_change(Locked& locked, Id id) {
  if (!is_lasting(locked.entry(id))) return;
  const bool noticed = locked.control.saving.changed();
  mark_changed(locked.segment, shard_of(locked.segment.keys[id].hash));
  // If it has cleared the flag since, it is awake and will see the flag again before it sleeps.
  if (!noticed) locked.wake_coordinator();
}

void note_sealing(Locked& locked, Id id, int change) {
  if (!is_lasting(locked.entry(id))) return;
  const auto count = static_cast<std::uint64_t>(change);  // It wraps to subtract.
  txn(locked).add(locked.control.saving.lasting_blocks, count);
  txn(locked).add(locked.control.saving.lasting_bytes,
                  count * lasting_bytes_of(locked.segment, id));
  note_change(locked, id);
}

void mark_changed(const Segment& segment, std::uint32_t shard) {
  segment.changed_shards[shard / 64] |= shard_bit(shard);
  segment::Saving& saving = segment.control.saving;
  if (!saving.changed()) saving.changed_since_ms = unix_milliseconds();
}

void mark_unchanged(const Locked& locked, std::uint32_t shard) {
  std::atomic<std::uint64_t>& word = locked.segment.changed_shards[shard / 64];
  if ((word & shard_bit(shard)) != 0) word &= ~shard_bit(shard);
}

std::vector<std::uint32_t> take_changed_shards(const Segment& segment) {
  segment.control.saving.changed_since_ms = 0;
  std::vector<std::uint32_t> shards;
  for (std::uint32_t word = 0; word < kShardCount / 64; ++word) {
    if (segment.changed_shards[word] == 0) continue;
    for (auto bits = segment.changed_shards[word].exchange(0); bits != 0; bits &= bits - 1)
      shards.push_back(word * 64 + static_cast<std::uint32_t>(std::countr_zero(bits)));
  }
  return shards;
}

// A bucket is chosen by the lowest bits too, so a shard is part of one or the whole of several.
void find_in_shard(const Locked& locked, std::uint32_t shard, std::vector<Id>& blocks) {
  blocks.clear();
  const BucketShape shape = bucket_shape(locked.segment);
  find_in_bucket(locked, shape.index(shard), shard, blocks);
  for (std::uint32_t bucket = shard + kShardCount; bucket < shape.count(); bucket += kShardCount)
    find_in_bucket(locked, bucket, shard, blocks);
}

void begin_keeping(Locked& locked, Id id) { locked.entry(id).notes |= BlockEntry::kKept; }

bool end_keeping(Locked& locked, Id id, const std::optional<iouring::Location>& copy) {
  BlockEntry& entry = locked.entry(id);
  const bool taken = copy && after(entry.condition, Step::kFinishWrite);
  if (taken) finish_write(locked, id, copy);
  unstage_if_written(locked, id);
  // After a kill between these two, the lock's next holder looks at all that are watched.
  entry.notes &= static_cast<std::uint8_t>(~BlockEntry::kKept);
  settle(locked, id);
  return taken;
}

Status mark_all_changed(Lock& lock, const segment::WaitLimit& wait_limit) {
  mark_changed(lock.segment, 0);  // So that even an empty store ends the save that was under way.
  for (Id id = segment::kFirstBlockRow; id <= lock.control.blocks.high_water; ++id) {
    if ((lock.entry(id).notes & BlockEntry::kKept) != 0) end_keeping(lock, id, std::nullopt);
    // A doomed block's removal may be among them.
    const Phase phase = lock.entry(id).phase();
    if (phase == Phase::kSealed || phase == Phase::kDoomed) note_change(lock, id);
    if (Status paced = lock.pace(wait_limit, id % 2); !paced) return paced;
  }
  return {};
}

}  // namespace spillway::store
