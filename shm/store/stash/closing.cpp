#include "shm/store/stash/closing.hpp"

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/unlocked_lists.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/stash/turn.hpp"

namespace spillway::store {
namespace {

using segment::Stash;

// A bar lapses unless it is renewed, so that a kill cannot leave it.
constexpr std::int64_t kBarNs = std::chrono::nanoseconds(3 * segment::Deadline::kSlice).count();

bool is_open_stash(const Segment& segment, std::size_t index) {
  return (segment.control.open_stashes >> index & 1U) != 0;
}

template <typename Holds>
std::uint64_t open_stashes_if(const Segment& segment, Holds holds) {
  std::uint64_t stashes = 0;
  for_each_stash(segment.control.open_stashes, [&](std::size_t index) {
    if (holds(segment.control.stashes[index])) stashes |= std::uint64_t{1} << index;
  });
  return stashes;
}

// Nobody has its turn, nor a handle to it. After a kill in here it is closed again.
void empty_stash(Locked& locked, std::size_t index) {
  Stash& stash = locked.control.stashes[index];
  for (std::size_t cell = 0; cell < Stash::kMostSpares; ++cell) {
    if (stash.spares[cell] != 0) free_spare(locked, stash, cell);
  }
  let_groups_go(locked, stash);
  segment::PoolControl& pool = locked.segment.pool(stash.pool);
  pool.coldest.dealt_to = 0;
  stash.credit = 0;
  uncharge_stash(locked, stash, stash.unspent());
  txn(locked).subtract(locked.control.open_stashes, std::uint64_t{1} << index);
  txn(locked).commit();
}

// The cells that this empties are never filled again, so a recovery may repeat that store.
void recall(Locked& locked, Stash& stash) {
  stash.recalled = true;
  for (std::size_t cell = 0; cell < Stash::kMostSpares; ++cell) {
    Spare spare{stash.spares[cell]};
    if (spare.word != 0 && !spare.has(Spare::kInHand) &&
        stash.spares[cell].compare_exchange_strong(spare.word, spare.word | Spare::kTakenBack)) {
      alloc::crash_point();
      free_spare(locked, stash, cell);
    }
  }
  take_back_credit(locked, stash);
  fold_tallies(locked, stash);
}

}  // namespace

std::atomic<std::uint64_t>* bucket_latched_by(const Segment& segment, std::size_t index) {
  const std::uint32_t at = segment.control.stashes[index].bucket;
  const bool has_it =
      segment.reaches(Table::kBuckets, at) && Bucket{segment.buckets[at].load()}.stash() == index;
  return has_it ? &segment.buckets[at] : nullptr;
}

std::uint64_t open_stashes_of(const Segment& segment, Pool pool) {
  return open_stashes_if(segment, [&](Stash& stash) { return stash.pool == pool; });
}

std::uint64_t stashes_with(const Segment& segment, Id group) {
  return open_stashes_if(segment, [&](Stash& stash) { return stash.tallies_of(group) != nullptr; });
}

[[gnu::hot, gnu::flatten]] void free_spare(Locked& locked, Stash& stash, std::size_t cell) {
  const Spare spare{stash.spares[cell]};
  if (spare.has(Spare::kMayBePinned)) {
    uncharge_stash(locked, stash, spare.kind().size());
    advance(locked, spare.row(), Step::kDoom);
  } else {
    advance_from(locked, spare.row(), kSpare, Step::kFree);
  }
  txn(locked).publish(stash.spares[cell], 0);
  txn(locked).commit();
  if (spare.has(Spare::kMayBePinned)) settle(locked, spare.row());
}

bool try_close_stash(Locked& locked, std::size_t index) {
  if (!is_open_stash(locked.segment, index)) return true;
  Stash& stash = locked.control.stashes[index];
  std::uint64_t idle = stash.turn & ~Stash::kInUse;
  if (!stash.turn.compare_exchange_strong(idle, idle + StashHandle::kNextOpening)) return false;
  alloc::crash_point();
  empty_stash(locked, index);
  return true;
}

Status close_stashes(Lock& lock, std::uint64_t stashes, const segment::WaitLimit& wait_limit) {
  Status status;
  for_each_stash(stashes, [&](std::size_t index) {
    if (!status) return;
    const std::uint64_t commits = lock.control.journal.commits;
    if (!try_close_stash(lock, index)) recall(lock, lock.control.stashes[index]);
    status =
        lock.pace(wait_limit, static_cast<std::uint32_t>(lock.control.journal.commits - commits));
  });
  return status;
}

void close_deserted_stash(Locked& locked, std::size_t index) {
  if (!is_open_stash(locked.segment, index)) return;
  Stash& stash = locked.control.stashes[index];
  stash.journal.recover();
  if (auto* bucket = bucket_latched_by(locked.segment, index))
    *bucket = Bucket{*bucket}.latched_by(Bucket::kUnlatched).word;
  alloc::crash_point();
  stash.turn = (stash.turn & ~Stash::kInUse) + StashHandle::kNextOpening;
  empty_stash(locked, index);
  stash.turn_ended.notify();
}

Status close_stashes_of(Lock& lock, Id slot, const segment::WaitLimit& wait_limit) {
  Status status;
  for_each_stash(lock.control.open_stashes, [&](std::size_t index) {
    if (!status || segment::Tenure::from_word(lock.control.stashes[index].owner).slot != slot)
      return;
    close_deserted_stash(lock, index);
    status = lock.pace(wait_limit, Lock::kWorkPerLockHold);
  });
  return status;
}

Status quiet_stashes(Lock& lock, const segment::WaitLimit& wait_limit) {
  segment::Control& control = lock.control;
  for (;;) {
    bar_stashes(lock.segment);
    if (Status closed = close_stashes(lock, control.open_stashes, wait_limit); !closed)
      return closed;
    bool is_quiet = true;
    Status status;
    for_each_stash(control.open_stashes, [&](std::size_t index) {
      Stash& stash = control.stashes[index];
      if (!is_quiet) return;
      // One that opened while we had unlocked is not recalled yet.
      is_quiet = stash.recalled && bucket_latched_by(lock.segment, index) == nullptr;
      if (is_quiet) {
        fold_tallies(lock, stash);
      } else {
        status = latch(lock, stash.bucket, wait_limit);
      }
    });
    if (is_quiet || !status) return status;
  }
}

void bar_stashes(const Segment& segment) {
  segment.control.stashes_barred_until_ns = monotonic_ns() + kBarNs;
}

bool are_stashes_barred(const Segment& segment) {
  const std::int64_t until = segment.control.stashes_barred_until_ns;
  const std::int64_t left = until == 0 ? 0 : until - monotonic_ns();
  return left > 0 && left <= kBarNs;  // Further off is a clock not to be trusted.
}

void unbar_stashes(const Segment& segment) { segment.control.stashes_barred_until_ns = 0; }

void for_each_row_in_hand(const Segment& segment, const std::function<void(Stash&, Id)>& visit) {
  for_each_stash(segment.control.open_stashes, [&](std::size_t index) {
    Stash& stash = segment.control.stashes[index];
    if ((stash.turn & Stash::kInUse) == 0) return;
    for (const std::uint64_t word : stash.spares) {
      const Spare spare{word};
      if (spare.has(Spare::kInHand) && segment.reaches(Table::kBlocks, spare.row()))
        visit(stash, spare.row());
    }
    const auto* bucket = bucket_latched_by(segment, index);
    follow_unlocked(
        segment, Table::kBlocks, bucket != nullptr ? Bucket{*bucket}.first() : kNil,
        [&](Id id) { return segment.keys[id].next.load(); },
        [&](Id id) {
          visit(stash, id);
          return true;
        });
  });
}

}  // namespace spillway::store
