#pragma once

#include <cstdint>
#include <string>

#include "shm/segment/layout/words.hpp"
#include "shm/store/directory/name.hpp"
#include "shm/store/rows/block_state.hpp"
#include "shm/store/transactions/lock.hpp"

// The hash table from names to blocks, which readers follow without the lock. It grows a bucket at
// a time, by linear hashing. A chain is in the order of its hashes read from the lowest bit up, so
// a bucket splits by cutting its chain in one place.
namespace spillway::store {

inline constexpr std::size_t kInlineNameLength = sizeof(segment::BlockKey::name);
// Of a longer name. The last word has the row of the rest.
inline constexpr std::size_t kNameHeadLength = kInlineNameLength - 8;

constexpr std::uint32_t tail_rows_for(std::size_t name_length) {
  return name_length <= kInlineNameLength
             ? 0
             : segment::NameTail::rows_for(name_length - kNameHeadLength);
}
static_assert(tail_rows_for(kMaxNameLength) == segment::NameTail::kMostRows);

struct BucketShape {
  std::uint64_t word;

  std::uint32_t count() const { return static_cast<std::uint32_t>(word); }
  std::uint32_t mask() const { return static_cast<std::uint32_t>(word >> 32U); }
  static BucketShape of(std::uint32_t count) {
    return {std::uint64_t{std::bit_ceil(count) - 1} << 32U | count};
  }
  std::uint32_t index(std::uint32_t hash) const {
    return (hash & mask()) < count() ? hash & mask() : hash & mask() >> 1U;
  }
};

inline BucketShape bucket_shape(const Segment& segment) {
  return {segment.control.bucket_shape.load(std::memory_order_acquire)};
}
inline std::atomic<std::uint64_t>& bucket_of(const Segment& segment, std::uint32_t hash) {
  return segment.buckets[bucket_shape(segment).index(hash)];
}
// Needs no lock, and no mapping.
inline void prefetch_bucket(const Segment& segment, const Name& name) {
  __builtin_prefetch(&bucket_of(segment, name.hash), 1);
}
inline void prefetch_chain(const Segment& segment, const Name& name) {
  const std::uint32_t index = bucket_shape(segment).index(name.hash);
  if (index < segment.mapped_rows(Table::kBuckets))
    __builtin_prefetch(
        &segment.keys[static_cast<Id>(segment.buckets[index].load(std::memory_order_relaxed))]);
}
constexpr bool comes_before(std::uint32_t hash, std::uint32_t other) {
  const std::uint32_t difference = hash ^ other;
  return (other & difference & -difference) != 0;
}

inline BlockState state_of(const Segment& segment, Id id) {
  return {segment.keys[id].state.load()};
}

inline std::uint32_t hash_of(const Segment& segment, Id id) {
  return segment.keys[id].hash.load(std::memory_order_relaxed);
}

inline Id name_tail_of(const segment::BlockKey& key) {
  return static_cast<Id>(key.name.back().load(std::memory_order_relaxed));
}
[[gnu::noinline]] bool has_long_name(const Segment& segment, Id id, std::string_view text);

inline bool has_name(const Segment& segment, Id id, BlockState state, const Name& name) {
  const segment::BlockKey& key = segment.keys[id];
  if (key.hash.load(std::memory_order_relaxed) != name.hash ||
      state.name_length() != name.text.size()) {
    return false;
  }
  return name.text.size() <= kInlineNameLength ? segment::holds_text(key.name, name.text)
                                               : has_long_name(segment, id, name.text);
}

struct Found {
  Id id = kNil;
  BlockState state;
};

// Takes no lock. A hit is certain once the block's state is seen unchanged. A miss is certain
// unless the directory has grown beyond what this process can map, as Segment::catch_up() tells.
inline Found find_visible(const Segment& segment, const Name& name) {
  for (;;) {
    const std::uint32_t index = bucket_shape(segment).index(name.hash);
    if (!segment.reaches(Table::kBuckets, index)) return {};
    const auto& bucket = segment.buckets[index];
    const std::uint64_t head = bucket.load();
    Id id = static_cast<Id>(head);
    // An entry may be reused for another chain as we pass. If so, this bucket's version has risen.
    for (bool on_track = true; on_track; on_track = bucket.load() == head) {
      if (id == kNil) {
        // A split shows in the shape before it cuts the chain.
        if (bucket_shape(segment).index(name.hash) == index) return {};
        break;
      }
      if (!segment.reaches(Table::kBlocks, id)) return {};
      alloc::crash_point();
      const BlockState state = state_of(segment, id);
      if (state.has(BlockState::kVisible) && has_name(segment, id, state, name)) return {id, state};
      alloc::crash_point();
      id = segment.keys[id].next.load(std::memory_order_acquire);
      std::atomic_thread_fence(std::memory_order_acquire);
    }
  }
}

// Orders the reads of a block's fields before the check that they belong to `found.state`.
inline bool unchanged(const Segment& segment, const Found& found) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return state_of(segment, found.id) == found.state;
}

std::string name_of(const Segment& segment, Id id);
void append_name(const Segment& segment, Id id, std::string& text);

// All that one walk of a latched bucket tells of a name. It holds until the directory changes.
struct NameSite {
  Id sealed = kNil;
  Id draft = kNil;     // One of them: there can be several that replace.
  Id previous = kNil;  // What a new entry would follow in the chain.
};
NameSite locate(const Locked& locked, const Name& name);

}  // namespace spillway::store
