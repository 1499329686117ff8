#include "shm/store/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "shm/store/directory.hpp"
#include "shm/store/life.hpp"
#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

class Auditor {
 public:
  Auditor(Lock& lock, const segment::Patience& patience)
      : lock_(lock), patience_(patience), segment_(lock.segment), control_(lock.control) {}

  Result<Audit> run() {
    const std::uint64_t commits = control_.journal.commits;
    check_tables();
    if (!problems_.empty()) return Audit{problems_};  // What follows would go out of bounds.
    for_each(segment::kFirstBlockRow, control_.blocks, 1, [&](Id id) { check_row(id); });
    for (Id bucket = 0; status_ && bucket < bucket_shape(segment_).count(); ++bucket) {
      check_bucket(bucket);
      pace(bucket % 8 == 0 ? 1 : 0);
    }
    if (status_) check_heads();
    if (!status_) return status_;

    const std::size_t certain = problems_.size();
    check_totals();
    if (!status_) return status_;
    const bool unchanged = control_.journal.commits == commits;
    if (!unchanged) problems_.resize(certain);
    return Audit{problems_, unchanged};
  }

 private:
  struct CacheTally {
    std::uint64_t bytes = 0, parked_bytes = 0, spillable = 0, droppable = 0;
    bool operator==(const CacheTally&) const = default;
  };
  struct GroupTally {
    std::uint64_t drafts = 0, sealed = 0, disk_bytes = 0;
    std::array<CacheTally, 2> cached;
  };
  struct PoolTally {
    std::uint64_t storage = 0, execution = 0, active_tasks = 0;
    CacheTally cached;
  };
  struct SlotTally {
    std::uint64_t unsealed = 0, execution = 0, tasks = 0;
  };

  static constexpr std::size_t kMostProblems = 50;
  static std::size_t index(Pool pool) { return static_cast<std::size_t>(pool); }
  static CacheTally recorded(const segment::CacheTotals& totals) {
    return {totals.bytes, totals.parked_bytes, totals.spillable_blocks, totals.droppable_blocks};
  }
  template <typename Tally>
  static Tally& at(std::deque<Tally>& tallies, Id id) {
    if (id >= tallies.size()) tallies.resize(id + 1);
    return tallies[id];
  }

  bool require(bool holds, const char* problem, std::uint64_t which) {
    if (!holds && problems_.size() < kMostProblems)
      problems_.push_back(fmt::format(fmt::runtime(problem), which));
    return holds;
  }
  void expect(const std::string& what, std::uint64_t in_books, std::uint64_t counted) {
    if (in_books != counted && problems_.size() < kMostProblems) {
      problems_.push_back(
          fmt::format("{}: the books say {}, but the count is {}", what, in_books, counted));
    }
  }

  // Checking a row is about half the work of changing one.
  void pace(std::uint32_t work) {
    if ((work_ += work) < 2 * Lock::kWorkPerHold) return;
    work_ = 0;
    status_ = lock_.let_others_in(patience_);
  }
  template <typename Visit>
  void for_each(Id first, const alloc::Slab& table, std::uint32_t work, Visit visit) {
    for (Id id = first; status_ && id <= table.high_water; ++id) {
      visit(id);
      pace(work);
    }
  }

  bool is_row(Id id) const { return id != kNil && id <= control_.blocks.high_water; }
  bool is_sound_row(Id id) const {
    if (id < segment::kFirstBlockRow || !is_row(id)) return false;
    const BlockEntry& entry = lock_.entry(id);
    const Stage stage = entry.stage;
    const Id group = group_of(segment_, id);
    return stage == Stage() ||
           (is_reachable(stage) && entry.pool <= Pool::kOffHeap &&
            entry.level <= Level::kMemoryAndDiskDeser &&
            (!is_named(stage) || (group != kNil && group <= control_.groups.high_water)) &&
            (!is_unsealed(stage) || entry.holder < control_.slot_limit) &&
            (stage.phase != Phase::kPage || entry.holder <= control_.tasks.high_water));
  }

  void check_tables() {
    for (std::size_t table = 0; table < segment::kTableCount; ++table) {
      require(control_.rows[table] <= segment_.mapped_rows(static_cast<Table>(table)),
              "table {} has impossible counts", table);
    }
    const auto within = [&](const alloc::Slab& slab, Table table) {
      require(slab.used <= slab.high_water && slab.high_water < segment_.rows(table) &&
                  slab.first_free <= slab.high_water &&
                  (slab.first_free == kNil) == (slab.used == slab.high_water),
              "a table of {} rows has impossible counts", segment_.rows(table));
    };
    within(control_.blocks, Table::kBlocks);
    within(control_.name_tails, Table::kNameTails);
    within(control_.groups, Table::kGroups);
    within(control_.tasks, Table::kTasks);
    const BucketShape shape = bucket_shape(segment_);
    require(shape.count() <= segment_.rows(Table::kBuckets) &&
                shape.word == BucketShape::of(shape.count()).word,
            "the directory cannot have {} buckets", shape.count());
    require(control_.slot_limit <= segment_.layout.slot_count, "there are no {} slots",
            control_.slot_limit);
  }

  void check_row(Id id) {
    if (!require(is_sound_row(id), "entry {} has a field out of range", id)) return;
    const BlockEntry& entry = lock_.entry(id);
    const Stage stage = entry.stage;
    const Id group = group_of(segment_, id);
    require(state_of(segment_, id).flags() == flags_for(stage, entry.type != kRawBytes),
            "readers see a state that entry {} is not in", id);
    require(segment_.filings[id] == filing_for(entry, stage, group),
            "the LRU order has entry {} filed wrongly", id);
    if (stage.phase == Phase::kFree) {
      const Id next = entry.in_list.next;
      require(next == kNil || (is_sound_row(next) && lock_.entry(next).phase() == Phase::kFree),
              "the chain of free entries breaks at {}", id);
      return;
    }
    require(stage.moving() == (control_.move.block == id), "entry {} is half moving", id);
    check_membership(id, lock_.queue_links(), [&](Id row) { return queue_for(row); });
    check_membership(id, lock_.list_links(), [&](Id row) { return list_for(row); });
    if (is_named(stage)) check_name(id);
    if (has_extent(segment_, id, stage)) check_extent(id, entry.pool);
    if (stage.phase == Phase::kSealed) check_sealed(id);
    tally_row(id);
  }

  const alloc::List* queue_for(Id id) const { return queue_of(control_, lock_.entry(id).stage); }
  const alloc::List* list_for(Id id) const {
    return list_of(segment_, lock_.entry(id), lock_.entry(id).stage, group_of(segment_, id));
  }

  template <typename ListFor>
  void check_membership(Id id, alloc::Column<alloc::ListLinks> links, ListFor list_for_row) {
    const alloc::List* list = list_for_row(id);
    if (list == nullptr) return;
    const auto beside = [&](Id other) {
      return other != id && is_sound_row(other) && list_for_row(other) == list;
    };
    const Id previous = links[id].previous;
    const Id next = links[id].next;
    require(
        (previous == kNil ? list->first == id : beside(previous) && links[previous].next == id) &&
            (next == kNil ? list->last == id : beside(next) && links[next].previous == id),
        "a chain of records breaks at {}", id);
  }

  void check_name(Id id) {
    const std::string text = name_of(segment_, id);
    require(Name(text).hash == segment_.keys[id].hash,
            "the name of entry {} does not match its hash", id);
  }

  void check_sealed(Id id) {
    const BlockEntry& entry = lock_.entry(id);
    const alloc::Extent& extent = segment_.keys[id].extent;
    require((entry.copy() == Copy::kPresent) == (entry.disk_file != 0),
            "block {} has half a disk copy", id);
    require(extent.measure == alloc::Extent::for_payload(extent.length()),
            "block {} is not charged its size", id);
    require(!entry.owned || is_pinned(segment_, id, PinKind::kOwner), "owned block {} has no owner",
            id);
  }

  bool is_in_pool(Id id, Pool pool) const {
    if (id == segment::kMoveTargetRow) return control_.move.block != kNil && !control_.move.slides;
    if (id < segment::kFirstBlockRow)
      return id == segment::bottom_row(pool) || id == segment::top_row(pool);
    return is_sound_row(id) && lock_.entry(id).pool == pool &&
           has_extent(segment_, id, lock_.entry(id).stage);
  }

  // Each extent lies above the one before, so together they can only be one chain from end to end.
  void check_extent(Id id, Pool pool) {
    const alloc::ExtentAllocator extents = lock_.extents(pool);
    const Id below = extents.below(id);
    const Id above = extents.above(id);
    if (!require(is_in_pool(below, pool) && extents.above(below) == id &&
                     extents[below].end() <= extents[id].start &&
                     (id == segment::top_row(pool) ||
                      (is_in_pool(above, pool) && extents.below(above) == id)),
                 "extent {} does not follow its neighbour", id)) {
      return;
    }
    require(lock_.entry(id).phase() == Phase::kBatch ||
                extents[id].start % alloc::alignment_for(extents[id].size()) == 0,
            "extent {} is not aligned", id);
    const std::size_t bin = bin_below(id, pool);
    if (bin == 0) return;
    const auto links = [&](Id row) -> auto& { return lock_.entry(row).in_pool.in_bin; };
    const Id previous = links(id).previous;
    const Id next = links(id).next;
    require((previous == kNil ? segment_.pool(pool).arena.bins[bin] == id
                              : bin_below(previous, pool) == bin && links(previous).next == id) &&
                (next == kNil || (bin_below(next, pool) == bin && links(next).previous == id)),
            "the hole below extent {} is in the wrong bin", id);
  }

  std::size_t bin_below(Id id, Pool pool) const {
    const alloc::ExtentAllocator extents = lock_.extents(pool);
    if (!is_in_pool(id, pool) || !is_row(extents.below(id))) return 0;
    return std::min(alloc::ExtentAllocator::bin_of(extents.hole_below(id).size()),
                    alloc::Arena::kBins - 1);
  }

  void tally_row(Id id) {
    const BlockEntry& entry = lock_.entry(id);
    const Stage stage = entry.stage;
    const alloc::Extent& extent = segment_.keys[id].extent;
    const std::uint64_t charge = charge_of(segment_, id, stage);
    PoolTally& pool = pools_[index(entry.pool)];
    ++rows_in_use_;
    pool.storage += charge;
    watched_ += is_watched(stage) ? 1 : 0;
    if (is_unsealed(stage)) at(slots_, entry.holder).unsealed += charge;
    if (stage.phase == Phase::kPage) at(paged_, entry.holder)[index(entry.pool)] += extent.size();
    if (is_named(stage) || stage.phase == Phase::kDoomed)
      long_names_ += state_of(segment_, id).name_length() > kInlineNameLength ? 1 : 0;
    if (!is_named(stage)) return;

    ++named_;
    GroupTally& group = at(groups_, group_of(segment_, id));
    ++(stage.phase == Phase::kSealed ? group.sealed : group.drafts);
    if (stage.copy == Copy::kPresent) group.disk_bytes += extent.length();
    if (!is_cached(stage)) return;
    for (CacheTally* cached : {&group.cached[index(entry.pool)], &pool.cached}) {
      cached->bytes += charge;
      cached->parked_bytes += stage.parked() ? charge : 0;
      ++(traits(entry.level).disk ? cached->spillable : cached->droppable);
    }
  }

  void check_bucket(Id bucket) {
    std::vector<Id> twins;  // The sealed blocks so far with the last one's hash.
    Id previous = kNil;
    Id length = 0;
    for (auto id = static_cast<Id>(segment_.buckets[bucket].load()); id != kNil;
         id = segment_.keys[previous = id].next, ++linked_, ++work_) {
      if (!require(is_sound_row(id) && is_named(lock_.entry(id).stage) &&
                       ++length <= control_.blocks.used,
                   "the chain of names breaks at {}", id)) {
        return;
      }
      const std::uint32_t hash = segment_.keys[id].hash;
      const std::uint32_t last_hash = segment_.keys[previous].hash;
      require(bucket_shape(segment_).index(hash) == bucket &&
                  (previous == kNil || !comes_before(hash, last_hash)),
              "entry {} is in the wrong place in the directory", id);
      if (hash != last_hash) twins.clear();
      if (lock_.entry(id).phase() != Phase::kSealed) continue;
      for (const Id twin : twins) {
        require(twin == id || name_of(segment_, twin) != name_of(segment_, id),
                "block {} shares its name with another", id);
      }
      twins.push_back(id);
    }
  }

  // Rows vouch for the lists that they are on. This is for lists that name rows not their own.
  void check_heads() {
    const auto check = [&](const alloc::List& list, bool is_queue) {
      for (const Id end : {list.first.get(), list.last.get()}) {
        require(end == kNil
                    ? list.first == list.last
                    : is_sound_row(end) && (is_queue ? queue_for(end) : list_for(end)) == &list,
                "entry {} is on the wrong list", end);
      }
    };
    for (const alloc::List* queue :
         {&control_.watched, &control_.placement_queue, &control_.read_queue, &control_.write_queue,
          &control_.discard_queue}) {
      check(*queue, true);
    }
    const Id moving = control_.move.block;
    require(moving == kNil || (is_sound_row(moving) && lock_.entry(moving).stage.get().moving()),
            "entry {} is half moving", moving);
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) check_arena(pool);
    for (Id slot = segment::kFirstWorkerSlot; slot < control_.slot_limit; ++slot)
      check(segment_.slots[slot].drafts, false);
    for_each(1, control_.tasks, 1, [&](Id id) { check(segment_.tasks[id].pages, false); });
    for_each(1, control_.groups, 1, [&](Id id) { check(segment_.groups[id].blocks, false); });
  }

  void check_arena(Pool pool) {
    const alloc::Arena& arena = segment_.pool(pool).arena;
    const segment::Region region = segment_.layout.arenas[index(pool)];
    check_extent(segment::top_row(pool), pool);
    expect("start of the pool", segment_.keys[segment::bottom_row(pool)].extent.end(),
           region.offset);
    expect("end of the pool", segment_.keys[segment::top_row(pool)].extent.end(), region.end());
    require(arena.cursor == kNil || is_in_pool(arena.cursor, pool),
            "compaction is at entry {}, which has no extent", arena.cursor);
    for (std::size_t bin = 0; bin < arena.bins.size(); ++bin) {
      const Id first = arena.bins[bin];
      require(((arena.occupied[bin / 64] >> (bin % 64)) & 1U) == (first == kNil ? 0 : 1),
              "bin {} has the wrong mark", bin);
      require(first == kNil || bin_below(first, pool) == bin, "bin {} has the wrong hole", bin);
    }
  }

  void check_totals() {
    expect("entries in use", control_.blocks.used, rows_in_use_ + segment::kFirstBlockRow - 1);
    expect("names in the directory", linked_, named_);
    expect("long names", control_.name_tails.used, long_names_);
    expect("watched blocks", control_.watched_count, watched_);
    check_workers();
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) check_ledger(pool);
    std::uint64_t in_use = 0;
    for_each(segment::kUngrouped, control_.groups, 1, [&](Id id) {
      const segment::Group& group = segment_.groups[id];
      const GroupTally& tally = at(groups_, id);
      in_use +=
          id == segment::kUngrouped || tally.drafts + tally.sealed + group.expected_blocks != 0;
      require(group.drafts == tally.drafts && group.sealed_blocks == tally.sealed &&
                  group.disk_bytes == tally.disk_bytes &&
                  recorded(group.cached[0]) == tally.cached[0] &&
                  recorded(group.cached[1]) == tally.cached[1],
              "the totals of group {} do not match its blocks", id);
    });
    expect("groups", control_.groups.used, in_use);
  }

  void tally_task(Id id, SlotTally& slot) {
    ++slot.tasks;
    for (std::size_t pool = 0; pool < pools_.size(); ++pool) {
      const auto& share = segment_.tasks[id].pools[pool];
      require(share.paged == at(paged_, id)[pool] && share.paged <= share.held &&
                  (share.active || share.held == 0),
              "task {} does not hold what its pages add up to", id);
      slot.execution += share.held;
      pools_[pool].execution += share.held;
      pools_[pool].active_tasks += share.active ? 1 : 0;
    }
  }

  void check_workers() {
    std::uint64_t tasks = 0;
    for (Id id = segment::kFirstWorkerSlot; id < control_.slot_limit; ++id) {
      const segment::Slot& slot = segment_.slots[id];
      SlotTally& tally = at(slots_, id);
      for (Id task = slot.tasks.first; task != kNil; task = segment_.tasks[task].in_slot.next) {
        if (!require(task <= control_.tasks.high_water && tally.tasks < control_.tasks.high_water,
                     "the chain of tasks breaks at {}", task)) {
          break;
        }
        tally_task(task, tally);
      }
      tasks += tally.tasks;
      require(slot.unsealed_bytes == tally.unsealed && slot.execution_bytes == tally.execution &&
                  slot.task_count == tally.tasks,
              "the totals of slot {} do not match its drafts and tasks", id);
      require(
          slot.tenancy != segment::Tenancy::kVacant || (slot.drafts.empty() && slot.tasks.empty()),
          "slot {} is vacant but holds memory", id);
    }
    expect("tasks", control_.tasks.used, tasks);
  }

  void check_ledger(Pool which) {
    const segment::PoolControl& pool = segment_.pool(which);
    const PoolTally& tally = pools_[index(which)];
    const std::string name = which == Pool::kOnHeap ? "on-heap " : "off-heap ";
    expect(name + "storage bytes", pool.ledger.storage, tally.storage);
    expect(name + "execution bytes", pool.ledger.execution, tally.execution);
    expect(name + "active tasks", pool.ledger.active_tasks, tally.active_tasks);
    require(recorded(pool.cached) == tally.cached,
            "the cache totals of pool {} do not match its blocks", index(which));
    require(tally.storage + tally.execution <= pool.ledger.unified,
            "a pool of {} bytes is overdrawn", pool.ledger.unified);
  }

  Lock& lock_;
  const segment::Patience& patience_;
  const Segment& segment_;
  segment::Control& control_;
  Status status_;
  std::uint32_t work_ = 0;
  std::vector<std::string> problems_;

  std::deque<GroupTally> groups_;
  std::deque<SlotTally> slots_;
  std::deque<std::array<std::uint64_t, 2>> paged_;  // By task.
  std::array<PoolTally, 2> pools_;
  std::uint64_t rows_in_use_ = 0, named_ = 0, linked_ = 0, long_names_ = 0, watched_ = 0;
};

}  // namespace

Result<Audit> audit(Lock& lock, const segment::Patience& patience) {
  return Auditor(lock, patience).run();
}

}  // namespace spillway::store
