#include "shm/store/directory.hpp"

#include "shm/store/internal/transaction.hpp"

namespace spillway::store {
namespace {

void publish_head(Locked& locked, std::atomic<std::uint64_t>& bucket, Id first) {
  const std::uint64_t version = (txn(locked).pending(bucket) >> 32U) + 1;
  txn(locked).publish(bucket, version << 32U | first);
}

alloc::Column<alloc::Logged<Id>> free_tail_links(const Segment& segment) {
  return {segment.name_tails, segment.name_tails->next_free};
}

}  // namespace

std::string name_of(const Segment& segment, Id id) {
  const std::size_t length = segment.keys[id].tag.load(std::memory_order_relaxed) & 0xffU;
  std::string name = segment::load_text(segment.keys[id].name, length);
  if (length > kInlineNameLength) {
    name += segment::load_text(segment.name_tails[segment.entries[id].name_tail].words,
                               length - kInlineNameLength);
  }
  return name;
}

Id find_in_phase(const Locked& locked, const Name& name, Phase phase) {
  const Segment& segment = locked.segment;
  auto id = static_cast<Id>(segment.buckets[name.hash & (segment.layout.bucket_count - 1)].load());
  while (id != kNil && !(has_name(segment, id, name) && locked.entry(id).phase == phase)) {
    id = segment.keys[id].next;
  }
  return id;
}

Id find_sealed_namesake(const Locked& locked, Id id) {
  const Segment& segment = locked.segment;
  auto other = static_cast<Id>(segment.buckets[locked.entry(id).bucket].load());
  for (; other != kNil; other = segment.keys[other].next) {
    if (segment.keys[other].tag == segment.keys[id].tag &&
        locked.entry(other).phase == Phase::kSealed &&
        name_of(segment, other) == name_of(segment, id)) {
      break;
    }
  }
  return other;
}

void link_name(Locked& locked, Id id, const Name& name) {
  const Segment& segment = locked.segment;
  segment::BlockKey& key = segment.keys[id];
  BlockEntry& entry = locked.entry(id);
  // A late reader of the last name here must see the state and version that ended it.
  std::atomic_thread_fence(std::memory_order_release);
  key.tag.store(name.tag, std::memory_order_relaxed);
  segment::store_text(key.name, name.text);
  if (name.text.size() > kInlineNameLength) {
    txn(locked).set(entry.name_tail,
                    locked.control.name_tails.take(txn(locked), free_tail_links(segment)));
    segment::store_text(segment.name_tails[entry.name_tail].words,
                        name.text.substr(kInlineNameLength));
  }
  txn(locked).init(entry.bucket,
                   static_cast<std::uint32_t>(name.hash & (segment.layout.bucket_count - 1)));
  auto& bucket = segment.buckets[entry.bucket];
  key.next.store(static_cast<Id>(bucket.load(std::memory_order_relaxed)),
                 std::memory_order_relaxed);
  publish_head(locked, bucket, id);
}

void unlink_name(Locked& locked, Id id) {
  segment::BlockKey* keys = locked.segment.keys;
  auto& bucket = locked.segment.buckets[locked.entry(id).bucket];
  auto first = static_cast<Id>(bucket.load(std::memory_order_relaxed));
  if (first == id) {
    first = keys[id].next;
  } else {
    Id previous = first;
    while (keys[previous].next != id) previous = keys[previous].next;
    txn(locked).publish(keys[previous].next, keys[id].next.load());
  }
  publish_head(locked, bucket, first);
}

void forget_name(Locked& locked, Id id) {
  BlockEntry& entry = locked.entry(id);
  if (entry.name_tail == kNil) return;
  locked.control.name_tails.give_back(txn(locked), free_tail_links(locked.segment),
                                      entry.name_tail);
  txn(locked).set(entry.name_tail, kNil);
}

void restart_lookups(Locked& locked, Id id) {
  auto& bucket = locked.segment.buckets[locked.entry(id).bucket];
  publish_head(locked, bucket, static_cast<Id>(txn(locked).pending(bucket)));
}

std::uint64_t flags_for(const Segment& segment, Id id) {
  const BlockEntry& entry = segment.entries[id];
  const Phase phase = entry.phase;
  const Place place = entry.place;
  std::uint64_t flags = 0;
  if (segment.control.move.block == id || (place != Place::kNone && place != Place::kResident)) {
    flags = BlockState::kComing;
  } else if (place == Place::kResident && (phase == Phase::kSealed || phase == Phase::kDoomed)) {
    flags = BlockState::kResident;
  }
  if (phase == Phase::kSealed) flags |= BlockState::kVisible;
  if (phase == Phase::kDoomed || entry.parked) flags |= BlockState::kWatched;
  if (flags != 0 && entry.type != kRawBytes) flags |= BlockState::kTyped;
  return flags;
}

void republish(Locked& locked, Id id) {
  auto& word = locked.segment.keys[id].state;
  const BlockState last{txn(locked).pending(word)};
  txn(locked).publish(word, last.successor(flags_for(locked.segment, id)).word);
}

void withdraw(Locked& locked, Id id) {
  const std::uint64_t flags = flags_for(locked.segment, id);
  const BlockState withdrawn =
      state_of(locked.segment, id).successor(flags | BlockState::kWithdrawn);
  txn(locked).announce(locked.segment.keys[id].state, withdrawn.word,
                       withdrawn.successor(flags).word);
}

}  // namespace spillway::store
