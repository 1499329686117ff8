#include "shm/store/transactions/life.hpp"

#include <algorithm>
#include <vector>

#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/statistics/group_history.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::store {
namespace {

alloc::Column<alloc::Logged<Id>> free_row_links(const Segment& segment) {
  return {segment.entries, segment.entries->in_list.next};
}

// One step of one row, carried into everything that follows from its condition.
class Transition {
 public:
  Transition(Locked& locked, Id id, Condition from, Step step)
      : locked_(locked),
        segment_(locked.segment),
        txn_(txn(locked)),
        entry_(locked.entry(id)),
        id_(id),
        group_(group_of(segment_, id)),
        from_(from),
        to_(after(from, step).value_or(from)) {
    if (to_ == from_) std::abort();
  }

  void carry_out() const {
    require_latch();
    txn_.set(entry_.condition, to_);
    update_memory();
    if (is_staged(from_) || is_staged(to_)) update_staging();
    update_queues();
    update_totals();
    update_order();
    update_readers();
    wake_waiters();
    if (to_.phase == Phase::kFree && from_.phase != Phase::kFrame)
      locked_.control.blocks.give_back(txn_, free_row_links(segment_), id_);
  }

 private:
  // 1, 0 or -1, for sums that wrap as intended.
  template <typename Holds>
  int change_in(Holds holds) const {
    return static_cast<int>(holds(to_)) - static_cast<int>(holds(from_));
  }
  template <typename T>
  void count(alloc::Logged<T>& total, int change, std::type_identity_t<T> amount = 1) const {
    if (change != 0) txn_.add(total, static_cast<T>(change) * amount);
  }

  // The caller has latched a plain block. Any other keeps stashes off its bucket, but only until
  // this step, which may yet be rolled back.
  void require_latch() const {
    if (!is_named(from_)) return;
    const BlockState shown = state_of(segment_, id_);
    const bool ends_phase = to_.phase != from_.phase;
    assert(!shown.has(ends_phase ? BlockState::kPlain : BlockState::kAtRest) ||
           is_latched(locked_, hash_of(segment_, id_)));
    if (ends_phase && !shown.has(BlockState::kPlain)) latch_beside(locked_, id_);
  }

  void update_memory() const {
    const std::uint64_t was = charge_of(segment_, id_, from_);
    const std::uint64_t is = charge_of(segment_, id_, to_);
    txn_.add(segment_.pool(entry_.pool).ledger.storage, is - was);
    if (is < was) locked_.wake_memory_waiters();
    if (is_unsealed(from_) || is_unsealed(to_)) {
      txn_.add(segment_.slots[entry_.writer].unsealed_bytes,
               (is_unsealed(to_) ? is : 0) - (is_unsealed(from_) ? was : 0));
    }
    if (!is_placed(to_) && has_extent(segment_, id_, from_))
      locked_.extents(entry_.pool).remove(txn_, id_);
  }

  void update_staging() const {
    segment::Staging& staging = locked_.control.staging;
    const std::uint64_t size = segment_.keys[id_].extent.size();
    const std::uint64_t deferred = staging.deferred_bytes;
    count(staging.deferred_bytes, change_in(is_deferred), size);
    count(staging.outgoing_bytes, change_in(is_outgoing), size);
    // The first starts the coordinator's timer, and most puts then need no system call.
    if (is_deferred(to_) && (staging.deferred.empty() || (deferred < kStagedBytesWorthAWrite &&
                                                          has_batch_to_write(segment_)))) {
      locked_.wake_coordinator();
    }
    if (!is_staged(to_) && has_staged_extent(segment_, id_, from_))
      locked_.staged_extents().remove(txn_, id_);
    if (!is_staged(to_) || change_in(is_outgoing) < 0) {
      staging.departures = staging.departures + 1;
      locked_.wake_job_waiters();
    }
  }

  void move_between(alloc::List* old_list, alloc::List* new_list,
                    alloc::Column<alloc::ListLinks> links) const {
    if (old_list == new_list) return;
    if (old_list != nullptr) old_list->erase(txn_, links, id_);
    if (new_list != nullptr) new_list->push_back(txn_, links, id_);
  }

  void update_queues() const {
    segment::Control& control = locked_.control;
    alloc::List* queue = queue_of(control, to_);
    move_between(queue_of(control, from_), queue, locked_.queue_links());
    if (queue != nullptr && !is_watched(to_) && !is_deferred(to_)) locked_.wake_coordinator();
    count(control.watched_count, change_in(is_watched));
    move_between(list_of(segment_, entry_, from_), list_of(segment_, entry_, to_),
                 locked_.list_links());
  }

  void update_totals() const {
    if (!is_named(from_) && !is_named(to_)) return;
    segment::Group& group = segment_.groups[group_];
    const alloc::Extent& extent = segment_.keys[id_].extent;
    const int sealed =
        change_in([](Condition condition) { return condition.phase == Phase::kSealed; });
    count(group.drafts,
          change_in([](Condition condition) { return condition.phase == Phase::kDraft; }));
    count(group.sealed_blocks, sealed);
    count(locked_.control.sealed_blocks, sealed);
    count(group.disk_bytes, change_in(is_on_disk), extent.length());
    if (sealed != 0 && segment_.shape.persistent != 0) note_sealing(locked_, id_, sealed);
    if (sealed > 0) {
      mark_member(segment_, group_, id_);
      txn_.set(group.level, entry_.level);
      txn_.add(locked_.control.statistics.puts, 1);
      if (is_put_again(segment_, group_, id_)) count_losses(locked_, group_, 0, 1);
    }
    const int cached = change_in(is_cached);
    const int parked = change_in([](Condition condition) { return condition.parked(); });
    const bool spillable = traits(entry_.level).disk;
    const std::uint64_t size = extent.size();
    const auto tally = [&](segment::CacheTotals& totals) {
      count(totals.bytes, cached, size);
      count(totals.parked_bytes, parked, size);
      count(totals.parked_blocks, parked);
      count(spillable ? totals.spillable_blocks : totals.droppable_blocks, cached);
    };
    tally(segment_.pool(entry_.pool).cached);
    tally(group.cached[static_cast<std::size_t>(entry_.pool.get())]);
    if (!is_named(to_)) retire_group_if_unused(locked_, group_);
  }

  void update_order() const {
    if (change_in([](Condition condition) {
          return is_cached(condition) || is_staged_block(condition);
        }) > 0)
      touch(segment_, id_);
    txn_.set(segment_.eviction_flags[id_], eviction_flags_for(entry_, to_, group_));
    if (change_in(
            [](Condition condition) { return is_cached(condition) && !condition.parked(); }) <= 0)
      return;
    segment::PoolControl& pool = segment_.pool(entry_.pool);
    if (from_.parked()) pool.returns.add(id_);
    if (const Id exempt = pool.coldest_outside_group.exempt; exempt != kNil && exempt != group_)
      pool.newcomers_outside_group.add(id_);
  }

  void update_readers() const {
    auto& word = segment_.keys[id_].state;
    const BlockState shown{from_.phase == Phase::kFree ? word.load(std::memory_order_relaxed)
                                                       : txn_.pending(word)};
    const bool was_sealed = from_.phase == Phase::kSealed;
    const bool expires = was_sealed ? shown.has(BlockState::kExpires)
                                    : to_.phase == Phase::kSealed && expiry_of(segment_, id_) != 0;
    const std::uint64_t flags = flags_for(segment_, entry_, to_, group_, expires);
    if (shown.flags() != flags) txn_.publish_rising(word, shown.successor(flags).word);
    // After the state, so that a reader who finds the time gone finds the state changed.
    if (expires && to_.phase != Phase::kSealed) txn_.publish(segment_.expiries[id_], 0);
    if (is_named(from_) && !is_named(to_)) unlink_name(segment_, txn_, id_);
    // A doomed block keeps its name's text, for the disk and for messages.
    if (change_in(keeps_name) < 0) forget_name(locked_, id_);
  }

  void wake_waiters() const {
    const auto is_a_job = [](Condition condition) {
      return is_being_written(condition) || condition.place == Place::kAwaitingRead ||
             is_being_moved_or_read(condition) || condition.phase == Phase::kDiscarded;
    };
    if (change_in(is_a_job) < 0 || change_in(awaits_placement) < 0 || from_.moving())
      locked_.wake_job_waiters();
    if (from_.phase != to_.phase && (from_.phase == Phase::kDraft || to_.phase == Phase::kSealed))
      locked_.wake_name_waiters(segment_.keys[id_].hash.load(std::memory_order_relaxed));
  }

  Locked& locked_;
  const Segment& segment_;
  alloc::Transaction& txn_;
  BlockEntry& entry_;
  Id id_;
  Id group_;
  Condition from_;
  Condition to_;
};

}  // namespace

bool is_reachable(Condition condition) {
  static const std::vector<Condition> reachable = [] {
    std::vector<Condition> found{Condition{}};
    for (std::size_t next = 0; next < found.size(); ++next) {
      for (int step = 0; step <= static_cast<int>(Step::kFree); ++step) {
        const auto to = after(found[next], static_cast<Step>(step));
        if (to && std::ranges::count(found, *to) == 0) found.push_back(*to);
      }
    }
    return found;
  }();
  return std::ranges::find(reachable, condition) != reachable.end();
}

Id take_row(Locked& locked, Pool pool, Id group) {
  const Segment& segment = locked.segment;
  alloc::Transaction& changes = txn(locked);
  const Id id = locked.control.blocks.take(changes, free_row_links(segment));
  // Free rows lie anywhere, and each names the next.
  const Id next = locked.control.blocks.first_free;
  __builtin_prefetch(&segment.entries[next], 1);
  __builtin_prefetch(&segment.keys[next], 1);
  __builtin_prefetch(&segment.extents[next], 1);
  __builtin_prefetch(&segment.eviction_flags[next], 1);
  __builtin_prefetch(&segment.stamps[next], 1);
  note_rows_taken(locked, Table::kBlocks, locked.control.blocks.used, 1);
  BlockEntry& entry = locked.entry(id);
  // A late reader of what was here must see the state and version that ended it.
  std::atomic_thread_fence(std::memory_order_release);
  changes.init(entry.birth, state_of(segment, id).word);
  changes.init(entry.type, kRawBytes);
  changes.init(entry.disk_file, 0);
  changes.init(entry.writer, locked.own_slot());
  changes.init(entry.pool, pool);
  changes.init(entry.owned, false);
  entry.notes.store(0, std::memory_order_relaxed);
  changes.init(segment.eviction_flags[id], group << alloc::EvictionFlags::kGroupShift);
  changes.init(segment.keys[id].extent.start, segment.layout.pools.offset);  // For an empty block.
  changes.init(segment.keys[id].extent.measure, 0);
  return id;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void advance(Locked& locked, Id id, Step step) {
  Transition(locked, id, locked.entry(id).condition, step).carry_out();
}

void advance_from(Locked& locked, Id id, Condition usual, Step step) {
  if (locked.entry(id).condition.get() != usual) return advance(locked, id, step);
  Transition(locked, id, usual, step).carry_out();
}

void advance_fresh(Locked& locked, Id id, Step step) {
  Transition(locked, id, Condition{}, step).carry_out();
}

Id take_spare_row(Locked& locked, Pool pool, std::uint64_t size) {
  const Id id = take_row(locked, pool, segment::kUngrouped);
  txn(locked).init(locked.segment.keys[id].extent.measure, alloc::Extent::of_size(size));
  static_assert(after({}, Step::kSetAside) == kSpare);
  txn(locked).set(locked.entry(id).condition, kSpare);
  return id;
}

void withdraw(const Segment& segment, alloc::Transaction& changes, Id id) {
  const BlockState shown = state_of(segment, id);
  const std::uint64_t flags = shown.flags() & ~BlockState::kWithdrawn;
  const BlockState withdrawn = shown.successor(flags | BlockState::kWithdrawn);
  changes.announce(segment.keys[id].state, withdrawn.word, withdrawn.successor(flags).word);
}

void withdraw(Locked& locked, Id id) {
  assert(!state_of(locked.segment, id).has(BlockState::kAtRest) ||
         is_latched(locked, hash_of(locked.segment, id)));
  withdraw(locked.segment, txn(locked), id);
}

void readmit(const Segment& segment, alloc::Transaction& changes, Id id) {
  const BlockState shown = state_of(segment, id);
  changes.publish(segment.keys[id].state,
                  shown.successor(shown.flags() & ~BlockState::kWithdrawn).word);
}

void change_charge(Locked& locked, Id id, std::uint64_t change) {
  const BlockEntry& entry = locked.entry(id);
  txn(locked).add(locked.segment.pool(entry.pool).ledger.storage, change);
  txn(locked).add(locked.segment.slots[entry.writer].unsealed_bytes, change);
  locked.wake_memory_waiters();
}

}  // namespace spillway::store
