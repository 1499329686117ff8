#include "shm/store/audit/audit.hpp"

#include <algorithm>

#include "shm/segment/memory/backing.hpp"
#include "shm/store/blocks/members.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/internal/audit_totals.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/sizing/pool_size.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

// Checks each record against its neighbours, which holds whatever happens between two holds.
class Auditor : private Findings {
 public:
  Auditor(Lock& lock, const segment::WaitLimit& wait_limit)
      : lock_(lock), wait_limit_(wait_limit), segment_(lock.segment), control_(lock.control) {}

  Result<Audit> run() {
    check_tables();
    if (!problems.empty()) return Audit{problems};  // What follows would go out of bounds.
    if (Status quiet = quiet_stashes(lock_, wait_limit_); !quiet) return quiet;
    const std::uint64_t commits = control_.journal.commits;
    for_each(segment::kFirstFrameRow, control_.blocks, 1, [&](Id id) { check_row(id); });
    for (Id bucket = 0; status_ && bucket < bucket_shape(segment_).count(); ++bucket) {
      check_bucket(bucket);
      pace(bucket % 8 == 0 ? 1 : 0);
    }
    if (status_) check_heads();
    for_each(segment::kUngrouped, control_.groups, 1, [&](Id id) { totals_.check_group(id); });
    if (!status_) return status_;
    if (control_.journal.commits != commits) return Audit{problems};
    totals_.check_the_rest();
    problems.insert(problems.end(), totals_.problems.begin(), totals_.problems.end());
    return Audit{problems, true};
  }

 private:
  static std::size_t index(Pool pool) { return static_cast<std::size_t>(pool); }
  // Checking a row is about half the work of changing one.
  void pace(std::uint32_t work) {
    work_ += work;
    if (work_ < 2 * Lock::kWorkPerLockHold) return;
    work_ = 0;
    status_ = lock_.let_others_in(wait_limit_);
    if (status_) status_ = quiet_stashes(lock_, wait_limit_);
  }
  template <typename Visit>
  void for_each(Id first, const alloc::IdAllocator& table, std::uint32_t work, Visit visit) {
    for (Id id = first; status_ && id <= table.high_water; ++id) {
      visit(id);
      pace(work);
    }
  }

  bool is_row(Id id) const { return id != kNil && id <= control_.blocks.high_water; }
  bool is_sound_row(Id id) const {
    if (id < segment::kFirstFrameRow || !is_row(id)) return false;
    const BlockEntry& entry = lock_.entry(id);
    const Condition condition = entry.condition;
    const Id group = group_of(segment_, id);
    return condition == Condition() ||
           (is_reachable(condition) &&
            (condition.phase == Phase::kFrame) == (id < segment::kFirstBlockRow) &&
            entry.pool <= Pool::kOffHeap && entry.level <= Level::kMemoryAndDiskDeser &&
            (!is_named(condition) || (group != kNil && group <= control_.groups.high_water)) &&
            (!is_unsealed(condition) || entry.writer < control_.slot_limit) &&
            (condition.phase != Phase::kPage || entry.task <= control_.tasks.high_water));
  }

  void check_tables() {
    for (std::size_t table = 0; table < segment::kTableCount; ++table) {
      require(control_.rows[table] <= segment_.mapped_rows(static_cast<Table>(table)),
              "table {} has impossible counts", table);
    }
    const auto within = [&](const alloc::IdAllocator& ids, Table table) {
      require(ids.used <= ids.high_water && ids.high_water < segment_.rows(table) &&
                  ids.first_free <= ids.high_water &&
                  (ids.first_free == kNil) == (ids.used == ids.high_water),
              "a table of {} rows has impossible counts", segment_.rows(table));
    };
    within(control_.blocks, Table::kBlocks);
    const segment::NameTails& tails = control_.name_tails;
    require(tails.used <= tails.high_water && tails.high_water < segment_.rows(Table::kNameTails) &&
                std::ranges::all_of(
                    tails.first_free, [&](Id id) { return id <= tails.high_water; }),
            "a table of {} rows has impossible counts", segment_.rows(Table::kNameTails));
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
    const Condition condition = entry.condition;
    const Id group = group_of(segment_, id);
    const auto extent = static_cast<Id>(extent_of(segment_, id));
    if (!require(owner_of(extent) == id, "entry {} has the extent of another", id)) return;
    const bool expires = expiry_of(segment_, id) != 0;
    const BlockState shown = state_of(segment_, id);
    require(condition == kSpare
                ? !shown.has(BlockState::kVisible)
                : shown.flags() == flags_for(segment_, entry, condition, group, expires),
            "readers see a state that entry {} is not in", id);
    if (expires) check_expiry(id);
    require(segment_.eviction_flags[id] == eviction_flags_for(entry, condition, group),
            "the LRU order has entry {} filed wrongly", id);
    if (condition.phase == Phase::kFree) {
      const Id next = entry.in_list.next;
      require(id < segment::kFirstBlockRow || next == kNil ||
                  (is_sound_row(next) && lock_.entry(next).phase() == Phase::kFree),
              "the chain of free entries breaks at {}", id);
      return;
    }
    require(condition.moving() == (control_.move.block == id), "entry {} is half moving", id);
    check_membership(id, lock_.queue_links(), [&](Id row) { return queue_for(row); });
    check_membership(id, lock_.list_links(), [&](Id row) { return list_for(row); });
    if (is_named(condition)) check_name(id);
    if (alloc::Arena* arena = arena_of(id)) {
      require(segment_.keys[id].extent.range() == segment_.extents[extent].extent.range(),
              "entry {} is not where its extent is", id);
      check_extent(extent, *arena);
    }
    if (condition.phase == Phase::kFrame) {
      const Id draft = frame_at(segment_, id).draft;
      require(is_sound_row(draft) && lock_.entry(draft).phase() == Phase::kDraft,
              "frame {} belongs to no draft", id);
    }
    if (condition.phase == Phase::kSealed) check_sealed(id);
    totals_.count_row(id);
  }

  const alloc::List* queue_for(Id id) const {
    return queue_of(control_, lock_.entry(id).condition);
  }
  const alloc::List* list_for(Id id) const {
    return list_of(segment_, lock_.entry(id), lock_.entry(id).condition);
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

  void check_expiry(Id id) {
    const std::uint64_t of_stripe = control_.expiry.stripes[segment::ExpiryHints::stripe_of(id)];
    const std::uint64_t of_all = control_.expiry.soonest;
    require(lock_.entry(id).phase() == Phase::kSealed, "entry {} is no block, but has a ttl", id);
    require(of_all != 0 && of_all <= of_stripe && of_stripe <= expiry_of(segment_, id),
            "the expiry of block {} would be overlooked", id);
  }

  void check_sealed(Id id) {
    const BlockEntry& entry = lock_.entry(id);
    const alloc::Extent& extent = segment_.keys[id].extent;
    require((entry.copy() == Copy::kPresent) == (entry.disk_file != 0),
            "block {} has half a disk copy", id);
    require(extent.measure == alloc::Extent::for_payload(extent.length()),
            "block {} is not charged its size", id);
    const Id group = group_of(segment_, id);
    require(group == segment::kUngrouped || is_marked(segment_, group, id),
            "block {} would be overlooked in its group", id);
    require(!entry.owned || is_pinned(segment_, id, PinKind::kOwner), "owned block {} has no owner",
            id);
  }

  // The one that has its extent, if any.
  alloc::Arena* arena_of(Id id) const {
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
      if (id == segment::bottom_row(pool) || id == segment::top_row(pool))
        return &segment_.pool(pool).arena;
    }
    if (segment::is_balloon_row(id)) {
      const Pool pool =
          id < segment::first_balloon_row(Pool::kOffHeap) ? Pool::kOnHeap : Pool::kOffHeap;
      return segment_.keys[id].extent.size() != 0 ? &segment_.pool(pool).arena : nullptr;
    }
    if (id == segment::kStagingBottomRow || id == segment::kStagingTopRow)
      return &control_.staging.arena;
    if (id == segment::kMoveTargetRow) id = control_.move.slides ? kNil : control_.move.block.get();
    if (!is_sound_row(id)) return nullptr;
    const BlockEntry& entry = lock_.entry(id);
    if (has_staged_extent(segment_, id, entry.condition)) return &control_.staging.arena;
    return has_extent(segment_, id, entry.condition) ? &segment_.pool(entry.pool).arena : nullptr;
  }

  Id owner_of(Id extent) const {
    return is_row(extent) ? row_of(segment_, ExtentId{extent}) : kNil;
  }
  bool is_in(const alloc::Arena& arena, Id extent) const {
    return arena_of(owner_of(extent)) == &arena;
  }

  // Each extent lies above the one before, so together they can only be one chain from end to end.
  void check_extent(Id id, alloc::Arena& arena) {
    const auto extent = [&](Id of) -> auto& { return segment_.extents[of].extent; };
    const auto beside = [&](Id of) -> auto& { return segment_.extents[of].links.by_address; };
    const Id below = beside(id).previous;
    const Id above = beside(id).next;
    if (!require(is_in(arena, below) && beside(below).next == id &&
                     extent(below).end() <= extent(id).start &&
                     (id < segment::kFirstBalloonRow ||  // The top.
                      (is_in(arena, above) && beside(above).previous == id)),
                 "extent {} does not follow its neighbour", id)) {
      return;
    }
    require(extent(id).start % alloc::alignment_for(extent(id).size()) == 0,
            "extent {} is not aligned", id);
    const std::size_t bin = bin_below(id, arena);
    if (bin == 0) return;
    const auto links = [&](Id of) -> auto& { return segment_.extents[of].links.in_bin; };
    const Id previous = links(id).previous;
    const Id next = links(id).next;
    require((previous == kNil ? arena.bins[bin] == id
                              : bin_below(previous, arena) == bin && links(previous).next == id) &&
                (next == kNil || (bin_below(next, arena) == bin && links(next).previous == id)),
            "the hole below extent {} is in the wrong bin", id);
  }

  std::size_t bin_below(Id id, alloc::Arena& arena) const {
    if (!is_in(arena, id)) return 0;
    const Id below = segment_.extents[id].links.by_address.previous;
    if (!is_row(below)) return 0;
    return std::min(Extents(segment_, arena).bin_below(ExtentId{id}), alloc::Arena::kBins - 1);
  }

  void check_bucket(Id bucket) {
    require(!Bucket{segment_.buckets[bucket]}.stash() || control_.open_stashes != 0,
            "bucket {} is latched by nobody", bucket);
    std::vector<Id> twins;  // The sealed blocks so far with the last one's hash.
    Id previous = kNil;
    Id length = 0;
    for (auto id = static_cast<Id>(segment_.buckets[bucket].load()); id != kNil;
         id = segment_.keys[previous = id].next, totals_.count_link(), ++work_) {
      if (!require(is_sound_row(id) && is_named(lock_.entry(id).condition) &&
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
          &control_.discard_queue, &control_.staging.deferred, &control_.staging.failed}) {
      check(*queue, true);
    }
    const Id moving = control_.move.block;
    require(
        moving == kNil || (is_sound_row(moving) && lock_.entry(moving).condition.get().moving()),
        "entry {} is half moving", moving);
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
      const segment::Region region = segment_.mapped_arena(pool);
      check_arena(segment_.pool(pool).arena, segment::top_row(pool), region.offset);
      require(segment_.extents[segment::top_row(pool)].extent.end() <= region.end(),
              "pool {} goes beyond its addresses", index(pool));
      check_balloons(pool);
    }
    check_arena(control_.staging.arena, segment::kStagingTopRow, segment_.layout.staging.offset);
    require(segment_.extents[segment::kStagingTopRow].extent.end() <= staging_end(segment_),
            "the staging area goes beyond its {} rows", segment_.rows(Table::kStaging));
    check(control_.staging.frames, false);
    for (Id slot = segment::kFirstWorkerSlot; slot < control_.slot_limit; ++slot)
      check(segment_.slots[slot].drafts, false);
    for_each(1, control_.tasks, 1, [&](Id id) { check(segment_.tasks[id].pages, false); });
  }

  void check_balloons(Pool pool) {
    std::uint64_t bytes = 0;
    for (const Gap& balloon : balloons_of(segment_, pool)) {
      check_extent(balloon.row, segment_.pool(pool).arena);
      require((balloon.range.start | balloon.range.end) % segment::kHugePageSize == 0 &&
                  balloon.range == segment_.extents[balloon.row].extent.range(),
              "balloon {} is not where its extent is", balloon.row);
      bytes += balloon.range.size();
    }
    expect("bytes of balloons", segment_.pool(pool).ballooned, bytes);
    require(
        is_self_sizing(segment_, pool) || backed_bytes(segment_, pool) >= segment_.pool(pool).given,
        "pool {} lacks memory for its size", index(pool));
  }

  // The row before `top` marks its bottom.
  void check_arena(alloc::Arena& arena, Id top, std::uint64_t start) {
    check_extent(top, arena);
    expect("start of an arena", segment_.extents[top - 1].extent.end(), start);
    require(arena.cursor == kNil || is_in(arena, arena.cursor),
            "compaction is at entry {}, which has no extent", arena.cursor);
    for (std::size_t bin = 0; bin < arena.bins.size(); ++bin) {
      const Id first = arena.bins[bin];
      require(((arena.occupied[bin / 64] >> (bin % 64)) & 1U) == (first == kNil ? 0 : 1),
              "bin {} has the wrong mark", bin);
      require(first == kNil || bin_below(first, arena) == bin, "bin {} has the wrong hole", bin);
    }
  }

  Lock& lock_;
  const segment::WaitLimit& wait_limit_;
  const Segment& segment_;
  segment::Control& control_;
  Status status_;
  std::uint32_t work_ = 0;
  TotalsAudit totals_{segment_};
};

}  // namespace

Result<Audit> audit(Lock& lock, const segment::WaitLimit& wait_limit) {
  Result<Audit> found = Auditor(lock, wait_limit).run();
  unbar_stashes(lock.segment);
  return found;
}

}  // namespace spillway::store
