#include "shm/store/stash/turn.hpp"

#include <boost/container/static_vector.hpp>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/expiring.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/statistics/events.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/group_history.hpp"

namespace spillway::store {
namespace {

using segment::Stash;
using segment::Tally;

// A bucket that changes this often under one call is left to the lock.
constexpr int kLatchTries = 4;
// Taking up a group costs about two puts under the lock, and a writer may have very many.
constexpr std::uint32_t kPutsToEarnAGroup = 16;

bool is_latched_now(const segment::Control& control, Bucket bucket) {
  if (bucket.latch() == Bucket::kUnlatched) return false;
  return bucket.stash() || (bucket.latch() == Bucket::latch_of_lock_hold(control.latching_holds) &&
                            control.lock != 0);
}

// Each atomic operation waits for the stores before it, so a copy should not miss the cache.
void prefetch_for_filling(const Segment& segment, Id id, std::uint64_t size) {
  constexpr std::uint64_t kMostBytes = 2 * kKiB;  // The processor sees a longer copy coming.
  if (id == kNil) return;
  __builtin_prefetch(&segment.stamps[id], 1);
  __builtin_prefetch(&segment.eviction_flags[id], 1);
  const std::byte* bytes = segment.writable(segment.keys[id].extent.start);
  for (std::uint64_t at = 0; at < std::min(size, kMostBytes); at += 64)
    __builtin_prefetch(bytes + at, 1);
}

SpareKind kind_of_block(const Segment& segment, Id id) {
  return SpareKind::of(segment.keys[id].extent.size(), state_of(segment, id).name_length());
}

}  // namespace

Turn::Turn(const Segment& segment, StashHandle handle, std::vector<Eviction>* evictions)
    : segment_(segment),
      stash_(segment.control.stashes[handle.index()]),
      handle_(handle),
      evictions_(evictions) {
  // The read spares another's stash a write from each call with an old handle.
  is_ours_ = handle.word != 0 && stash_.turn.load(std::memory_order_relaxed) == handle.word &&
             stash_.turn.compare_exchange_strong(handle.word, handle.word | Stash::kInUse);
}

// Those who wait for a turn's end sleep only after a spin, and then in naps, so no barrier is
// spent.
Turn::~Turn() {
  if (!is_ours_) return;
  empty_hands();
  stash_.seen = false;
  stash_.turn.store(handle_.word, std::memory_order_release);
  stash_.turn_ended.notify();
}

void Turn::empty_hands() {
  if (hand_ != Spares::kNoCell) spares_.put_back(std::exchange(hand_, Spares::kNoCell));
  if (credit_ != 0) stash_.credit += std::exchange(credit_, 0);
}

// What it finds holds if the bucket can then be latched as it was seen.
Turn::Site Turn::look(std::uint32_t hash, const Name* name) const {
  const std::uint32_t index = bucket_shape(segment_).index(hash);
  if (!segment_.reaches(Table::kBuckets, index)) return {};
  Site site{&segment_.buckets[index], {}, {}, {}};
  const auto walk = [&] {
    site = {site.bucket, {site.bucket->load()}, {}, {}};
    if (is_latched_now(segment_.control, site.seen)) return false;
    alloc::crash_point();
    const bool is_all_plain = site.seen.latch() == Bucket::kUnlatched;
    if (is_all_plain && name == nullptr) return true;
    for (Id id = site.seen.first(); id != kNil; id = segment_.keys[id].next.load()) {
      const bool is_mapped = segment_.reaches(Table::kBlocks, id);
      const BlockState state = is_mapped ? state_of(segment_, id) : BlockState();
      if (site.bucket->load() != site.seen.word) return false;
      if (!state.has(BlockState::kPlain)) {
        site.bucket = nullptr;
        break;
      }
      if (comes_before(hash_of(segment_, id), hash)) {
        site.name.previous = id;
      } else if (name != nullptr && has_name(segment_, id, state, *name)) {
        site.name.sealed = id;
        site.sealed = state;
      }
      if (is_all_plain && (site.name.sealed != kNil || comes_before(hash, hash_of(segment_, id))))
        break;
    }
    return true;
  };
  // A split shows in the shape before its latch ends.
  return segment::spin_until(walk) && bucket_shape(segment_).index(hash) == index ? site : Site();
}

// Whoever recalls a stash sets the flag and then reads its bucket, so one sees the other.
bool Turn::latch(const Site& site) {
  stash_.bucket.store(static_cast<std::uint32_t>(site.bucket - segment_.buckets),
                      std::memory_order_release);
  std::uint64_t seen = site.seen.word;
  alloc::crash_point();
  if (!site.bucket->compare_exchange_strong(
          seen, site.seen.latched_by(Bucket::latch_of_stash(handle_.index())).word)) {
    return false;
  }
  alloc::crash_point();
  // Rows that are new since the last hold of the lock may be linked with ours, and not be mapped.
  if (!stash_.recalled && !segment_.has_grown()) return true;
  commit_and_unlatch(site);
  return false;
}

bool Turn::latch_block(const Found& block, Site& site) {
  for (int tries = 0; tries < kLatchTries; ++tries) {
    site = look(hash_of(segment_, block.id), nullptr);
    if (site.bucket == nullptr || !unchanged(segment_, block)) return false;
    if (!latch(site)) continue;
    if (unchanged(segment_, block)) return true;
    commit_and_unlatch(site);
  }
  return false;
}

// The latch is in no transaction, as a recovery may repeat a store. The barrier puts the new states
// before our reads of the pins and of the signals.
void Turn::commit_and_unlatch(const Site& site) {
  txn_.commit();
  const Bucket now{site.bucket->load(std::memory_order_relaxed)};
  site.bucket->store(now.latched_by(Bucket::kUnlatched).word, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  alloc::crash_point();
}

bool Turn::can_tally(Id id) const {
  return stash_.tallies_of(group_of(segment_, id)) != nullptr || stash_.tallies_of(kNil) != nullptr;
}

// kNil unless it has tallies for that group.
Id Turn::group_named(std::string_view name) const {
  for (const segment::GroupTallies& row : stash_.groups) {
    const Id group = row.group;
    if (group != kNil && has_name(segment_.groups[group], name)) return group;
  }
  return kNil;
}

// The group must not go meanwhile, so it has tallies for it already, or has latched a block of it.
segment::Tallies& Turn::tallies_of(Id group) {
  segment::GroupTallies* row = stash_.tallies_of(group);
  if (row == nullptr) {
    row = stash_.tallies_of(kNil);
    txn_.init(row->group, group);
  }
  return row->tallies;
}

// As advance() does under the lock. A stash's steps touch no list, and their totals wait here.
void Turn::take_step(Id id, Condition from, Step step, Id group) {
  const Condition to = after(from, step).value_or(from);
  BlockEntry& entry = segment_.entries[id];
  assert(entry.condition.get() == from && to != from);
  txn_.set(entry.condition, to);
  const auto change_in = [&](auto holds) {
    return std::uint64_t{holds(to)} - std::uint64_t{holds(from)};
  };
  segment::Tallies& tallies = tallies_of(group);
  const std::uint64_t cached = change_in(is_cached);
  txn_.add(tallies[Tally::kCachedBytes], cached * segment_.keys[id].extent.size());
  txn_.add(tallies[traits(entry.level).disk ? Tally::kSpillableBlocks : Tally::kDroppableBlocks],
           cached);
  txn_.add(tallies[Tally::kSealedBlocks], change_in(is_named));
  if (is_cached(to)) touch(segment_, id);
  txn_.set(segment_.eviction_flags[id], eviction_flags_for(entry, to, group));
  const bool expires = expiry_of(segment_, id) != 0;
  const std::uint64_t flags = flags_for(segment_, entry, to, group, expires);
  txn_.publish(segment_.keys[id].state, state_of(segment_, id).successor(flags).word);
  if (expires && !is_named(to)) txn_.publish(segment_.expiries[id], 0);
}

// A block with a disk copy leaves work for the coordinator, and one with a pin for its last reader.
bool Turn::can_retire(const Site& site) const {
  const Id id = site.name.sealed;
  const BlockEntry& entry = segment_.entries[id];
  return site.sealed.has(BlockState::kAtRest) && entry.condition.get() == kInMemoryOnly &&
         entry.pool == stash_.pool.get() &&
         suits_stash(segment_, entry.pool, segment_.keys[id].extent.size()) &&
         !has_expired(segment_, {id, site.sealed}) && !is_pinned(segment_, id);
}

// Makes a block a spare, which is in hand until the journal is closed.
void Turn::retire(Id id, Spares::Cell cell, std::uint64_t flags) {
  take_step(id, kInMemoryOnly, Step::kRetire, group_of(segment_, id));
  unlink_name(segment_, txn_, id);
  txn_.publish(spares_.word(cell),
               Spare::of(id, kind_of_block(segment_, id)).word | Spare::kInHand | flags);
}

// No reader waits for a replacement or a removal, so its pins are certain only afterwards.
void Turn::cash_retired() {
  const Spare retired = spares_[hand_];
  if (is_pinned(segment_, retired.row())) {
    stash_.recalled = has_doomed_ = true;
    hand_ = Spares::kNoCell;
    return;
  }
  // First, so that no kill leaves a spare that needs a charge which has gone elsewhere.
  spares_.put_back(std::exchange(hand_, Spares::kNoCell));
  stash_.credit += retired.kind().size();
  segment_.control.memory_changed.notify();
}

[[gnu::hot, gnu::flatten]] Attempt Turn::put(const NewBlock& block, Pieces pieces,
                                             std::uint64_t length, TypeTag type, bool replace) {
  const auto suits = [&](const Site& site) {
    return site.bucket != nullptr && block.may_follow(segment_, site.name.sealed) &&
           (site.name.sealed == kNil ||
            (replace && can_retire(site) && can_tally(site.name.sealed)));
  };
  const SpareKind kind = SpareKind::of(alloc::charge_for(length), block.name.text.size());
  const Id group = group_named(block.group);
  wanted_.group = block.group;
  if (group == kNil) {
    const bool has_earned_it =
        block.group.empty() || ++stash_.puts_in_other_groups % kPutsToEarnAGroup == 0;
    return has_earned_it ? Attempt::kNeedsRefill : Attempt::kNeedsLock;
  }
  wanted_.exempt = exempted_by(group);
  if (!take_spare(kind)) return Attempt::kNeedsRefill;
  const Id id = spares_[hand_].row();
  BlockEntry& entry = segment_.entries[id];
  alloc::Extent& extent = segment_.keys[id].extent;
  const auto copy = [&] { join_pieces(pieces, segment_.writable(extent.start)); };
  // A late reader of what was here must see the state that ended it.
  std::atomic_thread_fence(std::memory_order_release);
  // While the bucket is on its way. A longer copy is not risked in vain.
  const bool copies_first = length <= kLargestCopyUnderLock;
  if (copies_first) copy();
  Site site = look(block.name.hash, &block.name);
  if (!suits(site)) return Attempt::kNeedsLock;
  prefetch_for_filling(segment_, site.name.sealed, kind.size());  // It will be the next spare.
  if (const Attempt paid = pay(kind, site.name.sealed); paid != Attempt::kDone) return paid;
  if (!copies_first) copy();
  fill_name(segment_, id, block.name);
  txn_.init(extent.measure, alloc::Extent::for_payload(length));
  txn_.init(entry.birth, state_of(segment_, id).word);
  txn_.init(entry.type, type);
  txn_.init(entry.level, block.level);
  const Times times = times_from_now(block.ttl, block.expires_at);
  txn_.init(entry.sealed_at, times.sealed_at);
  entry.notes.store(0, std::memory_order_relaxed);

  mark_member(segment_, group, id);

  // A victim may have taken the last place for tallies.
  if (site.name.sealed != kNil && !can_tally(site.name.sealed)) return Attempt::kNeedsLock;
  for (int tries = 1; !latch(site); ++tries) {
    site = look(block.name.hash, &block.name);
    if (tries == kLatchTries || !suits(site)) return Attempt::kNeedsLock;
  }
  if (times.expires_at != 0 && !try_set_expiry(segment_, txn_, id, times.expires_at)) {
    commit_and_unlatch(site);
    return Attempt::kNeedsLock;
  }
  const Id replaced = site.name.sealed;
  take_step(id, kSpare, Step::kFillSpare, group);
  link_name(segment_, txn_, id, site.name);
  segment::GroupTallies& own = *stash_.tallies_of(group);
  own.level = block.level;
  txn_.add(own.tallies[Tally::kPuts], 1);
  if (is_put_again(segment_, group, id)) txn_.add(own.tallies[Tally::kLostAndPutAgain], 1);
  if (replaced == kNil) {
    txn_.publish(spares_.word(hand_), 0);
  } else {
    restart_lookups(segment_, txn_, replaced);
    retire(replaced, hand_, Spare::kMayBePinned);
  }
  commit_and_unlatch(site);
  credit_ -= kind.size();
  if (replaced != kNil) cash_retired();
  empty_hands();
  wanted_ = {};
  segment_.control.notify_name(Locked::name_signal_index(block.name.hash));
  return Attempt::kDone;
}

[[gnu::hot, gnu::flatten]] Attempt Turn::remove(const Name& name) {
  for (int tries = 0; tries < kLatchTries; ++tries) {
    const Site site = look(name.hash, &name);
    if (site.bucket == nullptr || site.name.sealed == kNil || !can_retire(site)) break;
    if (spares_.empty_cells() == 0 || spares_.bytes() > stash_size(segment_, stash_.pool) ||
        !can_tally(site.name.sealed))
      return Attempt::kNeedsRefill;
    if (!latch(site)) continue;
    hand_ = spares_.take_empty();
    retire(site.name.sealed, hand_, Spare::kMayBePinned);
    commit_and_unlatch(site);
    cash_retired();
    return Attempt::kDone;
  }
  return Attempt::kNeedsLock;
}

Attempt Turn::begin_promotion(Id id) {
  const SpareKind kind = SpareKind::of(segment_.keys[id].extent.size(), 0);
  __builtin_prefetch(&bucket_of(segment_, hash_of(segment_, id)), 1);
  wanted_.exempt = exempted_by(group_of(segment_, id));
  return take_spare(kind) && can_tally(id) ? pay(kind, kNil) : Attempt::kNeedsRefill;
}

std::span<std::byte> Turn::room_for(Id id) const {
  return {segment_.writable(segment_.keys[spares_[hand_].row()].extent.start),
          segment_.keys[id].extent.length()};
}

[[gnu::hot, gnu::flatten]] Attempt Turn::finish_promotion(const Found& block) {
  Site site;
  if (!can_tally(block.id) || !latch_block(block, site)) return Attempt::kNeedsLock;
  const Spare spare = spares_[hand_];
  trade_extents(segment_, txn_, spare.row(), block.id);
  txn_.set(segment_.keys[spare.row()].extent.measure, 0);
  take_step(block.id, kOnDiskOnly, Step::kPromote, group_of(segment_, block.id));
  txn_.publish(spares_.word(hand_),
               Spare::of(spare.row(), spare.kind().with_size(0)).word | Spare::kInHand);
  commit_and_unlatch(site);
  credit_ -= spare.kind().size();
  return Attempt::kDone;
}

// The spare comes first, so that nothing is evicted for a block that then finds no place.
bool Turn::take_spare(SpareKind kind) {
  wanted_.spare = kind;
  if (spares_.bytes() > stash_size(segment_, stash_.pool)) return false;
  hand_ = spares_.take(kind);
  prefetch_for_filling(segment_, spares_.next_of(kind), kind.size());
  return hand_ != Spares::kNoCell;
}

Attempt Turn::pay(SpareKind kind, Id kept) {
  for (std::uint64_t credit = stash_.credit.load(std::memory_order_relaxed);
       credit >= kind.size();) {
    if (!stash_.credit.compare_exchange_weak(credit, credit - kind.size())) continue;
    credit_ = kind.size();
    alloc::crash_point();
    return Attempt::kDone;
  }
  return evict_for(kind, kept);
}

std::optional<Turn::Victim> Turn::as_victim(Id id) const {
  const Found block{id, state_of(segment_, id)};
  const BlockEntry& entry = segment_.entries[id];
  const Victim victim{block, traits(entry.level).disk};
  const bool suits =
      block.state.has(BlockState::kAtRest) && !block.state.has(BlockState::kWithdrawn) &&
      entry.condition.get() == victim.condition() && entry.pool == stash_.pool.get() &&
      suits_stash(segment_, entry.pool, segment_.keys[id].extent.size()) &&
      !wants_sample(segment_, victim.stays_on_disk ? Event::kEvicted : Event::kDropped) &&
      !is_pinned(segment_, id);
  return suits ? std::optional(victim) : std::nullopt;
}

// The victims are those that evict() would choose under the lock. It leaves that any doubt.
[[gnu::noinline, gnu::hot, gnu::flatten]] Attempt Turn::evict_for(SpareKind kind, Id kept) {
  const segment::PoolControl& pool = segment_.pool(stash_.pool);
  if (pool.ledger.free() != 0) return Attempt::kNeedsRefill;
  if (pool.precedence_until_ns.load(std::memory_order_relaxed) != 0 || expiry_is_due(segment_))
    return Attempt::kNeedsLock;
  Stash::Victims& run = stash_.victims;
  if (run.returns_seen != pool.returns.count) run.next = run.end;  // A colder one has come back.
  if (stash_.credit.load(std::memory_order_relaxed) != 0) credit_ = stash_.credit.exchange(0);

  const alloc::UseColumns columns = use_columns(segment_);
  const alloc::Filter candidates = candidates_of(stash_.pool, kNil);
  boost::container::static_vector<Victim, Refill::kMostVictims> victims;
  std::uint64_t total = credit_;
  std::size_t exempt = 0;
  for (std::uint32_t at = run.next; at < run.end && total < kind.size(); ++at) {
    const Id id = run.ids[at];
    prefetch_victims(segment_, std::span(run.ids).first(run.end).subspan(at));
    if (columns.stamp(id) > run.horizon || !candidates.admits(columns.eviction_flags[id])) {
      if (victims.empty() && exempt == 0) run.next = at + 1;
      continue;
    }
    if (group_of(segment_, id) == wanted_.exempt) {
      if (++exempt > Refill::kMostVictims) return Attempt::kNeedsLock;
      continue;
    }
    if (!can_tally(id)) return Attempt::kNeedsRefill;
    const std::optional<Victim> victim = id == kept ? std::nullopt : as_victim(id);
    if (!victim || victims.size() == victims.capacity()) return Attempt::kNeedsLock;
    victims.push_back(*victim);
    prefetch_for_filling(segment_, id, kind.size());
    wanted_.bare_spares += victim->stays_on_disk ? 1 : 0;
    total += segment_.keys[id].extent.size();
  }
  if (total < kind.size())
    return victims.empty() && exempt == 0 ? Attempt::kNeedsRefill : Attempt::kNeedsLock;
  if (spares_.empty_cells() < victims.size() ||
      !spares_.has(kind.with_size(0), wanted_.bare_spares))
    return Attempt::kNeedsRefill;
  for (const Victim& victim : victims) {
    if (!evict(victim, kind.with_size(0))) return Attempt::kNeedsLock;
  }
  return Attempt::kDone;
}

// A pinned block must stay, so readers are turned away before the pins are read.
bool Turn::evict(const Victim& victim, SpareKind bare) {
  const Id id = victim.block.id;
  std::string name =
      evictions_ != nullptr ? name_of(segment_, id) : std::string();  // It may throw.
  const Spares::Cell cell = victim.stays_on_disk ? spares_.take(bare) : spares_.take_empty();
  if (cell == Spares::kNoCell) return false;
  Site site;
  const Id group = group_of(segment_, id);
  if (group == wanted_.exempt || !can_tally(id) || !latch_block(victim.block, site)) {
    spares_.put_back(cell);
    return false;
  }
  const alloc::Extent& extent = segment_.keys[id].extent;
  withdraw(segment_, txn_, id);
  // A condition can change, and change back, under one state.
  const bool goes =
      segment_.entries[id].condition.get() == victim.condition() && !is_pinned(segment_, id);
  if (!goes) {
    readmit(segment_, txn_, id);
  } else if (victim.stays_on_disk) {
    const Id receiver = spares_[cell].row();
    take_step(id, kInMemoryAndOnDisk, Step::kLoseMemory, group);
    trade_extents(segment_, txn_, id, receiver);
    txn_.set(segment_.keys[receiver].extent.measure, alloc::Extent::of_size(extent.size()));
    txn_.publish(spares_.word(cell),
                 Spare::of(receiver, bare.with_size(extent.size())).word | Spare::kInHand);
  } else {
    leave_ghost(segment_, id);
    mark_lost(segment_, id);
    retire(id, cell, 0);
  }
  const std::uint64_t size = extent.size();
  const std::uint64_t length = extent.length();
  if (goes) {
    segment::Tallies& tallies = tallies_of(group);
    txn_.add(tallies[victim.stays_on_disk ? Tally::kEvictedBlocks : Tally::kDroppedBlocks], 1);
    txn_.add(tallies[victim.stays_on_disk ? Tally::kEvictedBytes : Tally::kDroppedBytes], length);
  }
  commit_and_unlatch(site);
  spares_.put_back(cell);
  if (!goes) return false;
  credit_ += size;
  if (evictions_ != nullptr) evictions_->push_back({std::move(name), length, victim.stays_on_disk});
  return true;
}

}  // namespace spillway::store
