#include "shm/store/directory/directory.hpp"

#include "shm/store/blocks/revocation.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::store {
namespace {

void publish_head(alloc::Transaction& changes, std::atomic<std::uint64_t>& bucket, Id first) {
  changes.publish(bucket, Bucket{changes.pending(bucket)}.next_version().with_first(first).word);
}

Id first_in(const std::atomic<std::uint64_t>& bucket) {
  return static_cast<Id>(bucket.load(std::memory_order_relaxed));
}
Id next_in_chain(const Segment& segment, Id id) {
  return segment.keys[id].next.load(std::memory_order_relaxed);
}

// Empty if it is out of reach. Without the lock, it may be a later name's bytes.
std::span<std::atomic<std::uint64_t>> tail_of(const Segment& segment, Id id, std::size_t length) {
  const Id tail = name_tail_of(segment.keys[id]);
  const std::uint32_t rows = tail_rows_for(length);
  if (!segment.reaches(Table::kNameTails, tail) ||
      !segment.reaches(Table::kNameTails, tail + rows - 1))
    return {};
  std::byte* text =
      segment.writable(segment.layout.name_tails.offset + tail * sizeof(segment::NameTail) +
                       offsetof(segment::NameTail, text));
  return {reinterpret_cast<std::atomic<std::uint64_t>*>(text), 2 * rows - 1};
}

[[gnu::noinline]] Id take_tail(Locked& locked, std::uint32_t rows) {
  segment::NameTails& tails = locked.control.name_tails;
  txn(locked).add(tails.used, rows);
  if (const Id freed = tails.first_free[rows]; freed != kNil) {
    txn(locked).set(tails.first_free[rows], locked.segment.name_tails[freed].next_free);
    return freed;
  }
  txn(locked).add(tails.high_water, rows);
  note_rows_taken(locked, Table::kNameTails, tails.high_water, rows);
  return tails.high_water - rows + 1;
}

[[gnu::noinline]] void fill_long_name(const Segment& segment, Id id, std::string_view text) {
  segment::store_text(std::span(segment.keys[id].name).first(kNameHeadLength / 8), text);
  segment::store_text(tail_of(segment, id, text.size()), text.substr(kNameHeadLength));
}

void set_name_length(segment::BlockKey& key, std::size_t length) {
  const BlockState state{key.state.load(std::memory_order_relaxed)};
  key.state.store(state.with_name_length(length).word, std::memory_order_relaxed);
}

[[gnu::noinline]] bool is_sealed_namesake(const Segment& segment, Id other, Id id) {
  return state_of(segment, other).has(BlockState::kVisible) &&
         name_of(segment, other) == name_of(segment, id);
}

[[gnu::noinline]] void split_bucket(Locked& locked, std::uint32_t added) {
  const Segment& segment = locked.segment;
  const std::uint32_t bit = std::bit_floor(added);
  auto& source = segment.buckets[added - bit];
  if (!try_latch(locked, added - bit)) return;
  Id last_to_stay = kNil;
  Id first_to_go = first_in(source);
  while (first_to_go != kNil && (hash_of(segment, first_to_go) & bit) == 0)
    first_to_go = next_in_chain(segment, last_to_stay = first_to_go);

  // Nobody looks there yet.
  segment.buckets[added].store(Bucket{first_to_go}.latched_by(locked.latch()).word,
                               std::memory_order_relaxed);
  txn(locked).publish(locked.control.bucket_shape, BucketShape::of(added + 1).word);
  if (first_to_go != kNil && last_to_stay == kNil) publish_head(txn(locked), source, kNil);
  if (first_to_go != kNil && last_to_stay != kNil)
    txn(locked).publish(segment.keys[last_to_stay].next, kNil);
  txn(locked).commit();

  constexpr std::uint32_t kSplitsAhead = 4;
  if (added - bit + kSplitsAhead < added)
    __builtin_prefetch(&segment.keys[first_in(segment.buckets[added - bit + kSplitsAhead])]);
}

}  // namespace

bool has_long_name(const Segment& segment, Id id, std::string_view text) {
  const segment::BlockKey& key = segment.keys[id];
  const auto tail = tail_of(segment, id, text.size());
  return segment::holds_text(key.name, text.substr(0, kNameHeadLength)) && !tail.empty() &&
         segment::holds_text(tail, text.substr(kNameHeadLength));
}

void append_name(const Segment& segment, Id id, std::string& text) {
  const segment::BlockKey& key = segment.keys[id];
  const std::size_t length = state_of(segment, id).name_length();
  if (length <= kInlineNameLength) return segment::append_text(key.name, length, text);
  segment::append_text(key.name, kNameHeadLength, text);
  segment::append_text(tail_of(segment, id, length), length - kNameHeadLength, text);
}

[[gnu::noinline]] std::string name_of(const Segment& segment, Id id) {
  std::string name;
  append_name(segment, id, name);
  return name;
}

NameSite locate(const Locked& locked, const Name& name) {
  const Segment& segment = locked.segment;
  assert(is_latched(locked, name.hash));
  NameSite site;
  Id id = first_in(bucket_of(segment, name.hash));
  while (id != kNil && comes_before(hash_of(segment, id), name.hash))
    id = next_in_chain(segment, site.previous = id);
  for (; id != kNil && hash_of(segment, id) == name.hash; id = next_in_chain(segment, id)) {
    const BlockState state = state_of(segment, id);
    if (!has_name(segment, id, state, name)) continue;
    if (state.has(BlockState::kVisible)) {
      site.sealed = id;
      // Whoever looks under the lock may well free it, and most rows have the extent of their
      // number.
      __builtin_prefetch(&segment.entries[id], 1);
      __builtin_prefetch(&segment.extents[id], 1);
      __builtin_prefetch(&segment.eviction_flags[id], 1);
    } else if (!is_revoked(locked, id)) {
      site.draft = id;
    }
  }
  return site;
}

Id find_sealed_namesake(const Locked& locked, Id id) {
  const Segment& segment = locked.segment;
  const std::uint32_t hash = hash_of(segment, id);
  Id other = first_in(bucket_of(segment, hash));
  while (other != kNil && !(hash_of(segment, other) == hash && other != id &&
                            is_sealed_namesake(segment, other, id))) {
    other = next_in_chain(segment, other);
  }
  return other;
}

void make_room_for_name(Locked& locked, Id id, std::size_t length) {
  segment::BlockKey& key = locked.segment.keys[id];
  set_name_length(key, length);
  if (const std::uint32_t rows = tail_rows_for(length); rows != 0)
    key.name.back().store(take_tail(locked, rows), std::memory_order_relaxed);
}

void fill_name(const Segment& segment, Id id, const Name& name) {
  segment::BlockKey& key = segment.keys[id];
  set_name_length(key, name.text.size());
  key.hash.store(name.hash, std::memory_order_relaxed);
  if (name.text.size() > kInlineNameLength) return fill_long_name(segment, id, name.text);
  segment::store_text(key.name, name.text);
}

void write_name(Locked& locked, Id id, const Name& name) {
  make_room_for_name(locked, id, name.text.size());
  fill_name(locked.segment, id, name);
}

// A new link breaks no walk under way, so the bucket's version need not rise for it.
void link_name(const Segment& segment, alloc::Transaction& changes, Id id, const NameSite& site) {
  segment::BlockKey* keys = segment.keys;
  forget_ghost(segment, hash_of(segment, id));
  if (site.previous != kNil) {
    keys[id].next.store(next_in_chain(segment, site.previous), std::memory_order_relaxed);
    changes.publish(keys[site.previous].next, id);
    return;
  }
  auto& bucket = bucket_of(segment, hash_of(segment, id));
  const std::uint64_t head = bucket.load(std::memory_order_relaxed);
  keys[id].next.store(static_cast<Id>(head), std::memory_order_relaxed);
  changes.publish(bucket, Bucket{head}.with_first(id).word);
}

// The transaction may have linked this name's successor already.
void unlink_name(const Segment& segment, alloc::Transaction& changes, Id id) {
  segment::BlockKey* keys = segment.keys;
  auto& bucket = bucket_of(segment, hash_of(segment, id));
  const Id next = next_in_chain(segment, id);
  auto first = static_cast<Id>(changes.pending(bucket));
  if (first == id) {
    first = next;
  } else {
    Id previous = first;
    for (Id at; (at = changes.pending(keys[previous].next)) != id;) previous = at;
    changes.publish(keys[previous].next, next);
  }
  publish_head(changes, bucket, first);
}

void forget_name(Locked& locked, Id id) {
  const std::uint32_t rows = tail_rows_for(state_of(locked.segment, id).name_length());
  if (rows == 0) return;
  segment::NameTails& tails = locked.control.name_tails;
  const Id tail = name_tail_of(locked.segment.keys[id]);
  txn(locked).subtract(tails.used, rows);
  txn(locked).set(locked.segment.name_tails[tail].next_free, tails.first_free[rows]);
  txn(locked).set(tails.first_free[rows], tail);
}

void restart_lookups(const Segment& segment, alloc::Transaction& changes, Id id) {
  auto& bucket = bucket_of(segment, hash_of(segment, id));
  publish_head(changes, bucket, static_cast<Id>(changes.pending(bucket)));
}

void keep_chains_short(Locked& locked) {
  const std::uint32_t count = bucket_shape(locked.segment).count();
  if (locked.control.blocks.used - segment::kRowsOfNoName > count &&
      count < locked.segment.rows(Table::kBuckets))
    split_bucket(locked, count);
}

}  // namespace spillway::store
