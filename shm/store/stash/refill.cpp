#include "shm/store/stash/refill.hpp"

#include <boost/container/static_vector.hpp>

#include "shm/store/blocks/groups.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/internal/names.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/events.hpp"

namespace spillway::store {
namespace {

using segment::Stash;

// A kind's spares double with each refill up to this, so that a size that is put once costs one.
constexpr std::uint8_t kMostDoublings = 7;
// Each logs up to seven words.
constexpr std::size_t kSparesPerTransaction = 32;

bool stashes_may_open(const Locked& locked, Pool pool) {
  return locked.control.placement_queue.empty() && !logs_events(locked.segment, Event::kStored) &&
         !are_stashes_barred(locked.segment) && !group_fills_pool(locked.segment, pool);
}

// Calls that follow one another get Spark's results, whichever workers make them, as long as a
// pool has one stash. So it gets a second only beside one that is in use at this very moment.
Status close_idle_stashes(Lock& lock, Pool pool, const segment::WaitLimit& wait_limit) {
  const std::uint64_t others = open_stashes_of(lock.segment, pool);
  bool any_in_use = false;
  for_each_stash(others, [&](std::size_t index) {
    any_in_use = any_in_use || (lock.control.stashes[index].turn & Stash::kInUse) != 0;
  });
  return any_in_use ? Status() : close_stashes(lock, others, wait_limit);
}

StashHandle open_stash(Locked& locked, Pool pool) {
  segment::Control& control = locked.control;
  const auto index = static_cast<std::size_t>(std::countr_one(control.open_stashes.get()));
  if (index == segment::kMaxStashes) return {};
  Stash& stash = control.stashes[index];
  const StashHandle handle{
      (stash.turn / StashHandle::kNextOpening + 1) * StashHandle::kNextOpening + 2 * index};
  Spares(stash).reset();
  stash.victims.next = stash.victims.end = 0;
  stash.recalled = false;
  stash.turn = handle.word;
  // To close them once they are idle. One alone changes no result.
  if (std::has_single_bit(open_stashes_of(locked.segment, pool))) locked.wake_coordinator();
  txn(locked).set(stash.owner, locked.tenure().word());
  txn(locked).set(stash.pool, pool);
  txn(locked).add(control.open_stashes, std::uint64_t{1} << index);
  txn(locked).commit();
  return handle;
}

class Refiller {
 public:
  Refiller(Locked& locked, Stash& stash)
      : locked_(locked),
        stash_(stash),
        spares_(stash),
        pool_(locked.segment.pool(stash.pool)),
        size_(stash_size(locked.segment, stash.pool)) {}

  // False if there is no such group yet.
  bool add_group(const Refill& wanted) {
    if (stash_.tallies_of(kNil) == nullptr) let_groups_go(locked_, stash_);
    const Id group = find_group(locked_, wanted.group);
    exempt_ = wanted.group.empty() ? wanted.exempt : group;
    if (group != kNil && stash_.tallies_of(group) == nullptr) {
      txn(locked_).set(stash_.tallies_of(kNil)->group, group);
      txn(locked_).commit();
    }
    return group != kNil;
  }

  // False if rows or holes are short.
  bool add_spares(const Refill& wanted) {
    make_space(wanted.bare_spares + 2, wanted.spare.value_or(SpareKind()).size());
    if (!wanted.spare) return true;
    const SpareKind bare = wanted.spare->with_size(0);
    return add_kind(bare, wanted.bare_spares) && add_kind(*wanted.spare, 1);
  }

  // False if it must evict, and the list of cold blocks is spent.
  bool add_credit(std::uint64_t charge) {
    if (stash_.credit >= charge) return true;
    // Ever less as the pool fills, so that little of what is left lies in other stashes.
    const std::uint64_t free = pool_.ledger.free();
    const std::uint64_t grant = std::min(free, std::max(charge, std::min(size_, free / 4)));
    txn(locked_).add(pool_.ledger.storage, grant);
    txn(locked_).add(stash_.granted, grant);
    txn(locked_).commit();
    stash_.credit += grant;
    if (grant != 0) note_pressure(locked_, stash_.pool, grant, exempt_, grant / charge);
    return stash_.credit >= charge || stash_.victims.next < stash_.victims.end ||
           deal_victims(charge);
  }

 private:
  using Cells = boost::container::static_vector<Spares::Cell, Stash::kMostSpares>;

  // Frees about half of the spares once they are too many.
  void make_space(std::size_t cells, std::uint64_t bytes) {
    cells += Refill::kMostVictims;
    if (spares_.empty_cells() >= cells && spares_.bytes() + bytes <= size_) return;
    Cells taken;
    const auto has_enough = [&] {
      return spares_.empty_cells() + taken.size() >= Stash::kMostSpares / 2 &&
             spares_.bytes() <= size_ / 2;
    };
    for (std::size_t list = 0; !has_enough(); list = (list + 1) % Stash::SpareIndex::kLists) {
      // Few from each list in turn, as a call may want any kind next.
      for (std::size_t most = 1 + (Stash::kMostSpares - spares_.empty_cells()) / 16; most > 0;
           --most) {
        const Spares::Cell cell = spares_.take_from_list(list);
        if (cell == Spares::kNoCell) break;
        spares_.refills_of(spares_[cell].kind()) /= 2;
        taken.push_back(cell);
      }
    }
    // In the order in which they came, as rows that are reused in order are fetched ahead.
    for (auto cell = taken.rbegin(); cell != taken.rend(); ++cell) {
      free_spare(locked_, stash_, *cell);
      spares_.put_back(*cell);
    }
  }

  bool add_kind(SpareKind kind, std::size_t least) {
    if (spares_.has(kind, least)) return true;
    std::uint8_t& refills = spares_.refills_of(kind);
    std::size_t count =
        std::min(std::size_t{1} << refills,
                 spares_.empty_cells() - Refill::kMostVictims - (kind.size() == 0 ? 1 : 0));
    if (kind.size() != 0) count = std::min(count, (size_ - spares_.bytes()) / kind.size());
    refills = std::min<std::uint8_t>(refills + 1, kMostDoublings);
    Cells added;
    for (count = std::max(count, least); added.size() < count;) {
      if (!set_aside(kind, std::min(count - added.size(), kSparesPerTransaction), added)) break;
    }
    // The last goes in first, so that puts fill them in the order of their addresses.
    for (auto cell = added.rbegin(); cell != added.rend(); ++cell) {
      spares_.put_back(*cell);
      keep_chains_short(locked_);
    }
    return spares_.has(kind, least);
  }

  // As many as the tightest hole takes, so that small blocks fill small holes first.
  [[gnu::hot, gnu::flatten]] bool set_aside(SpareKind kind, std::size_t count, Cells& cells) {
    Extents extents = locked_.extents(stash_.pool);
    count =
        std::min<std::size_t>({count, spares_.empty_cells(), free_rows(locked_, Table::kBlocks)});
    if (kind.longest_name() > kInlineNameLength)
      count = std::min<std::size_t>(count, free_rows(locked_, Table::kNameTails));
    const ExtentId upper = kind.size() == 0 ? ExtentId::kNone : extents.find_hole(kind.size());
    if (kind.size() != 0)
      count = upper == ExtentId::kNone
                  ? 0
                  : std::min(count, extents.room_for(kind.size(), upper).size() / kind.size());
    if (count == 0) return false;

    boost::container::static_vector<Id, kSparesPerTransaction> rows;
    while (rows.size() < count) {
      const Id row = rows.emplace_back(take_spare_row(locked_, stash_.pool, kind.size()));
      make_room_for_name(locked_, row, kind.longest_name());
      txn(locked_).set(spares_.word(cells.emplace_back(spares_.take_empty())),
                       Spare::of(row, kind).word);
    }
    if (kind.size() != 0)
      extents.insert_all(txn(locked_), {rows.data(), count}, kind.size(), upper);
    txn(locked_).commit();
    return true;
  }

  // The run stays on the list, so an evictor under the lock still starts with the very coldest.
  bool deal_victims(std::uint64_t charge) {
    alloc::ColdList& list = pool_.coldest;
    if (list.returns_seen != pool_.returns.count)
      list.take_in(pool_.returns, use_columns(locked_.segment));
    const std::uint32_t from = std::max<std::uint32_t>(list.head, list.dealt_to);
    if (from >= list.end) return false;
    // Short enough that the coordinator can start write-behind in time.
    const auto length = static_cast<std::uint32_t>(
        std::min<std::uint64_t>({list.end - from, Stash::kMostVictims, 4 * size_ / charge}));
    Stash::Victims& run = stash_.victims;
    std::copy_n(list.ids.begin() + from, length, run.ids.begin());
    run.horizon = list.horizon;
    run.returns_seen = list.returns_seen;
    run.next = 0;
    run.end = length;
    list.dealt_to = from + length;
    // What lies further back is gone, or waits in a stash that is slow and for the next list.
    const auto others = static_cast<std::uint32_t>(
        std::popcount(open_stashes_of(locked_.segment, stash_.pool)) - 1);
    list.head = std::max<std::uint32_t>(
        list.head, from - std::min<std::uint32_t>(from, others * Stash::kMostVictims));
    if (from >= list.rebuild_at && !list.rebuild_wanted) {
      list.rebuild_wanted = true;
      locked_.wake_coordinator();
    }
    note_pressure(locked_, stash_.pool, length * charge, exempt_, length);
    return true;
  }

  Locked& locked_;
  Stash& stash_;
  Spares spares_;
  segment::PoolControl& pool_;
  std::uint64_t size_;
  Id exempt_ = kNil;
};

}  // namespace

Result<bool> refill(Lock& lock, std::atomic<std::uint64_t>& handle, Pool pool, const Refill& wanted,
                    const segment::WaitLimit& wait_limit) {
  const auto stash = [&]() -> Stash& { return lock.control.stashes[StashHandle{handle}.index()]; };
  const auto is_open = [&] { return StashHandle{handle}.is_open(lock.segment); };
  if (is_open() && stash().recalled) try_close_stash(lock, StashHandle{handle}.index());
  if (!is_open() && stashes_may_open(lock, pool)) {
    if (Status closed = close_idle_stashes(lock, pool, wait_limit); !closed) return closed;
    if (!is_open() && stashes_may_open(lock, pool)) handle = open_stash(lock, pool).word;
  }
  {
    const Turn turn(lock.segment, {handle});
    if (!turn) return false;
    fold_tallies(lock, stash());
    if (stash().credit > stash_size(lock.segment, pool)) take_back_credit(lock, stash());
    Refiller refiller(lock, stash());
    if (!refiller.add_group(wanted)) return false;
    if (refiller.add_spares(wanted))
      return !wanted.spare || refiller.add_credit(wanted.spare->size());
  }
  // Its other spares may be just what the call lacks.
  try_close_stash(lock, StashHandle{handle}.index());
  return false;
}

}  // namespace spillway::store
