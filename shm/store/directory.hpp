#pragma once

#include <cstdint>
#include <string>

#include "shm/segment/words.hpp"
#include "shm/store/block_state.hpp"
#include "shm/store/lock.hpp"
#include "shm/store/name.hpp"

// The hash table from names to blocks, which readers follow without the lock.
namespace spillway::store {

inline constexpr std::size_t kInlineNameLength = sizeof(segment::BlockKey::name);

inline BlockState state_of(const Segment& segment, Id id) {
  return {segment.keys[id].state.load()};
}

inline bool has_name(const Segment& segment, Id id, const Name& name) {
  const segment::BlockKey& key = segment.keys[id];
  return key.tag.load(std::memory_order_relaxed) == name.tag &&
         segment::holds_text(key.name, name.text) &&
         (name.text.size() <= kInlineNameLength ||
          segment::holds_text(segment.name_tails[segment.entries[id].name_tail].words,
                              name.text.substr(kInlineNameLength)));
}

struct Found {
  Id id = kNil;
  BlockState state;
};

// Takes no lock. A miss is certain. A hit is certain once the block's state is seen unchanged.
inline Found find_visible(const Segment& segment, const Name& name) {
  const auto& bucket = segment.buckets[name.hash & (segment.layout.bucket_count - 1)];
  std::uint64_t head = bucket.load();
  for (Id id = static_cast<Id>(head); id != kNil;) {
    alloc::crash_point();
    const BlockState state = state_of(segment, id);
    if (state.has(BlockState::kVisible) && has_name(segment, id, name)) return {id, state};
    alloc::crash_point();
    id = segment.keys[id].next.load(std::memory_order_acquire);
    // The entry may have been reused for another chain. If so, this bucket's version has risen.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (const std::uint64_t now = bucket.load(); now != head) {
      head = now;
      id = static_cast<Id>(head);
    }
  }
  return {};
}

// Orders the reads of a block's fields before the check that they belong to `found.state`.
inline bool unchanged(const Segment& segment, const Found& found) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return state_of(segment, found.id) == found.state;
}

std::string name_of(const Segment& segment, Id id);

Id find_in_phase(const Locked& locked, const Name& name, Phase phase);
Id find_sealed_namesake(const Locked& locked, Id id);
// A name longer than kInlineNameLength needs a reserved row of name tails.
void link_name(Locked& locked, Id id, const Name& name);
// The name can still be read, for the disk and for messages, until forget_name().
void unlink_name(Locked& locked, Id id);
void forget_name(Locked& locked, Id id);
// Makes lookups under way in this block's bucket start again.
void restart_lookups(Locked& locked, Id id);

// The flags that the block's logged fields call for.
std::uint64_t flags_for(const Segment& segment, Id id);
// Shows readers, after the commit, what the transaction has made of the block.
void republish(Locked& locked, Id id);
// Turns new readers away at once, so that a check of the pins stays true. End with republish().
void withdraw(Locked& locked, Id id);

}  // namespace spillway::store
