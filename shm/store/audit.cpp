#include "shm/store/audit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "shm/store/directory.hpp"
#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

constexpr std::size_t kMostProblems = 50;

class Auditor {
 public:
  explicit Auditor(const Locked& locked)
      : locked_(locked), segment_(locked.segment), control_(locked.control) {}

  std::vector<std::string> run() {
    check_tables();
    if (problems_.empty()) check_references();
    if (!problems_.empty()) return problems_;  // What follows would go out of bounds.

    groups_.resize(control_.groups.high_water + 1);
    for (Id id = 1; id <= control_.blocks.high_water; ++id) tally_entry(id);
    check_directory();
    check_queues();
    check_workers();
    check_groups();
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
      check_ledger(pool);
      check_arena(pool);
    }
    expect("entries in use", control_.blocks.used, entries_in_use_);
    expect("extents in use", control_.extents.used, extents_seen_);
    expect("long names", control_.name_tails.used, long_names_);
    return problems_;
  }

 private:
  struct CacheTally {
    std::uint64_t blocks = 0, bytes = 0, droppable = 0, filed_blocks = 0, filed_bytes = 0;
  };
  struct GroupTally {
    std::uint64_t members = 0, sealed = 0, disk_bytes = 0;
    std::array<CacheTally, 2> pools;
  };
  struct PoolTally {
    std::uint64_t storage = 0, execution = 0, active_tasks = 0, extents = 0;
    CacheTally cache;
  };

  static std::size_t index(Pool pool) { return static_cast<std::size_t>(pool); }

  bool require(bool holds, const char* problem, std::uint64_t which) {
    if (!holds && problems_.size() < kMostProblems)
      problems_.push_back(fmt::format(fmt::runtime(problem), which));
    return holds;
  }
  void expect(const std::string& what, std::uint64_t recorded, std::uint64_t counted) {
    if (recorded != counted && problems_.size() < kMostProblems) {
      problems_.push_back(
          fmt::format("{}: the books say {}, but the count is {}", what, recorded, counted));
    }
  }

  // Follows `next` from `first`, and returns how many records it met.
  template <typename Next, typename Visit>
  std::uint64_t follow(Id first, const alloc::Slab& table, Next next, Visit visit) {
    std::uint64_t count = 0;
    for (Id id = first; id != kNil; id = next(id), ++count) {
      if (!require(id <= table.high_water && count <= table.high_water,
                   "a chain of records breaks at {}", id))
        break;
      visit(id);
    }
    return count;
  }
  template <typename Visit>
  std::uint64_t follow_list(const alloc::List& list, Visit visit) {
    return follow(
        list.first, control_.blocks, [&](Id id) { return locked_.entry(id).in_list.next.get(); },
        visit);
  }
  template <typename Predicate>
  std::uint64_t count_entries(Predicate matches) const {
    std::uint64_t count = 0;
    for (Id id = 1; id <= control_.blocks.high_water; ++id) {
      count += locked_.entry(id).phase != Phase::kFree && matches(locked_.entry(id)) ? 1 : 0;
    }
    return count;
  }

  void check_tables() {
    const auto within = [&](const alloc::Slab& slab, std::uint64_t limit) {
      require(
          slab.used <= slab.high_water && slab.high_water <= slab.backed && slab.backed <= limit,
          "a table of at most {} rows has impossible counts", limit);
    };
    within(control_.blocks, segment_.shape.max_blocks);
    within(control_.name_tails, segment_.shape.max_blocks);
    within(control_.extents, segment_.layout.extent_count);
    within(control_.groups, segment::kUngrouped + segment::kMaxGroups);
    within(control_.tasks, segment::kMaxTasks);
    require(control_.slot_limit <= segment_.layout.slot_count, "there are no {} slots",
            control_.slot_limit);
  }

  void check_references() {
    for (Id id = 1; id <= control_.blocks.high_water; ++id) {
      const BlockEntry& entry = locked_.entry(id);
      require(entry.phase == Phase::kFree ||
                  (entry.phase <= Phase::kPage && entry.pool <= Pool::kOffHeap &&
                   entry.level <= Level::kMemoryAndDiskDeser &&
                   entry.group <= control_.groups.high_water &&
                   entry.extent <= control_.extents.high_water &&
                   entry.name_tail <= control_.name_tails.high_water),
              "entry {} has a field out of range", id);
    }
  }

  void tally_entry(Id id) {
    const BlockEntry& entry = locked_.entry(id);
    require(state_of(segment_, id).word % BlockState::kGeneration == flags_for(segment_, id),
            "readers see a state that entry {} is not in", id);
    if (entry.phase == Phase::kFree) return;
    ++entries_in_use_;
    long_names_ += entry.name_tail != kNil ? 1 : 0;
    PoolTally& pool = pools_[index(entry.pool)];
    if (entry.phase != Phase::kPage) pool.storage += entry.charged;
    check_extent_of(id);
    if (entry.phase == Phase::kDraft || entry.phase == Phase::kSealed)
      ++groups_[entry.group].members;
    if (entry.phase == Phase::kSealed) tally_sealed(id);
  }

  void check_extent_of(Id id) {
    const BlockEntry& entry = locked_.entry(id);
    const bool unsettled = entry.place == Place::kAwaitingExtent || control_.move.block == id;
    if (entry.extent == kNil) {
      require(entry.charged == 0 || unsettled || entry.phase == Phase::kPage,
              "entry {} is charged but has no extent", id);
      return;
    }
    const alloc::Extent& extent = segment_.extents[entry.extent];
    pools_[index(entry.pool)].extents +=
        control_.move.block == id && control_.move.new_extent != kNil ? 2 : 1;
    require(extent.owner == id && entry.place != Place::kNone,
            "entry {} has an extent that is not its own", id);
    require(unsettled || (extent.size == entry.charged && extent.start == segment_.keys[id].start &&
                          extent.start % alloc::alignment_for(extent.size) == 0),
            "entry {} does not match its extent", id);
  }

  void tally_sealed(Id id) {
    const BlockEntry& entry = locked_.entry(id);
    const std::uint64_t size = segment_.keys[id].size;
    GroupTally& group = groups_[entry.group];
    ++group.sealed;
    if (entry.copy == Copy::kPresent) group.disk_bytes += size;
    require((entry.copy == Copy::kPresent) == (entry.disk_file != 0),
            "block {} has half a disk copy", id);
    require(entry.place == Place::kResident || entry.copy == Copy::kPresent,
            "block {} is neither in memory nor on disk", id);
    require(entry.charged == (entry.place == Place::kNone ? 0 : alloc::charge_for(size)),
            "block {} is not charged its size", id);
    require(!entry.owned || is_pinned(segment_, id, PinKind::kOwner), "owned block {} has no owner",
            id);
    if (entry.place != Place::kResident) return;
    for (CacheTally* cache : {&group.pools[index(entry.pool)], &pools_[index(entry.pool)].cache}) {
      ++cache->blocks;
      cache->bytes += entry.charged;
      cache->droppable += traits(entry.level).disk ? 0 : 1;
      cache->filed_blocks += entry.parked ? 0 : 1;
      cache->filed_bytes += entry.parked ? 0 : entry.charged.get();
    }
  }

  void check_directory() {
    std::uint64_t linked = 0;
    const auto next = [&](Id id) { return segment_.keys[id].next.load(); };
    for (std::uint64_t bucket = 0; bucket < segment_.layout.bucket_count; ++bucket) {
      const auto first = static_cast<Id>(segment_.buckets[bucket].load(std::memory_order_relaxed));
      if (first == kNil) continue;
      std::vector<std::string> sealed;
      linked += follow(first, control_.blocks, next, [&](Id id) {
        const std::string text = name_of(segment_, id);
        const Name name(text);
        require(
            name.tag == segment_.keys[id].tag && name.hash % segment_.layout.bucket_count == bucket,
            "the name of entry {} does not match its hash", id);
        if (locked_.entry(id).phase != Phase::kSealed) return;
        require(std::ranges::count(sealed, text) == 0, "block {} shares its name with another", id);
        sealed.push_back(text);
      });
    }
    expect("names in the directory", linked, count_entries([](const BlockEntry& entry) {
             return entry.phase == Phase::kDraft || entry.phase == Phase::kSealed;
           }));
  }

  void check_queues() {
    const auto check = [&](const char* what, const alloc::List& list,
                           alloc::Column<alloc::ListLinks> links, auto belongs) {
      const std::uint64_t length = follow(
          list.first, control_.blocks, [&](Id id) { return links[id].next.get(); },
          [&](Id id) { require(belongs(locked_.entry(id)), "entry {} is on the wrong list", id); });
      expect(what, length, count_entries(belongs));
    };
    using Entry = const BlockEntry&;
    const auto queue = locked_.queue_links();
    check("placements", control_.placement_queue, queue,
          [](Entry e) { return e.place == Place::kAwaitingExtent; });
    check("queued reads", control_.read_queue, queue,
          [](Entry e) { return e.place == Place::kAwaitingRead; });
    check("queued writes", control_.write_queue, queue,
          [](Entry e) { return e.copy == Copy::kQueued; });
    check("discards", control_.discard_queue, queue,
          [](Entry e) { return e.phase == Phase::kDiscarded; });
    check("watched blocks", control_.watched, locked_.list_links(),
          [](Entry e) { return e.phase == Phase::kDoomed || e.parked; });
  }

  // Returns what the task holds.
  std::uint64_t check_task(Id id, std::uint64_t& pages) {
    const segment::TaskEntry& task = segment_.tasks[id];
    std::array<std::uint64_t, 2> paged{};
    pages += follow_list(task.pages, [&](Id page) {
      paged[index(locked_.entry(page).pool) % 2] += locked_.entry(page).charged;
    });
    for (std::size_t pool = 0; pool < paged.size(); ++pool) {
      const auto& share = task.pools[pool];
      require(share.paged == paged[pool] && share.paged <= share.held &&
                  (share.active || share.held == 0),
              "task {} does not hold what its pages add up to", id);
      pools_[pool].execution += share.held;
      pools_[pool].active_tasks += share.active ? 1 : 0;
    }
    return task.pools[0].held + task.pools[1].held;
  }

  void check_workers() {
    std::uint64_t drafts = 0, pages = 0, tasks = 0;
    for (Id id = segment::kFirstWorkerSlot; id < control_.slot_limit; ++id) {
      const segment::Slot& slot = segment_.slots[id];
      std::uint64_t unsealed = 0, execution = 0;
      drafts +=
          follow_list(slot.drafts, [&](Id draft) { unsealed += locked_.entry(draft).charged; });
      const std::uint64_t own_tasks = follow(
          slot.tasks.first, control_.tasks,
          [&](Id task) { return segment_.tasks[task].in_slot.next.get(); },
          [&](Id task) { execution += check_task(task, pages); });
      tasks += own_tasks;
      require(slot.unsealed_bytes == unsealed && slot.execution_bytes == execution &&
                  slot.task_count == own_tasks,
              "the totals of slot {} do not match its drafts and tasks", id);
      require(
          slot.tenancy != segment::Tenancy::kVacant || (slot.drafts.empty() && slot.tasks.empty()),
          "slot {} is vacant but holds memory", id);
    }
    expect("drafts", drafts,
           count_entries([](const BlockEntry& e) { return e.phase == Phase::kDraft; }));
    expect("pages", pages,
           count_entries([](const BlockEntry& e) { return e.phase == Phase::kPage; }));
    expect("tasks", control_.tasks.used, tasks);
  }

  // The tree's records in order, if it is sound.
  std::vector<Id> flatten(const alloc::Tree& tree, alloc::Column<alloc::TreeNode> nodes,
                          const alloc::Slab& table) {
    std::vector<Id> order;
    std::vector<Id> path;
    Id parent = kNil;
    for (Id at = tree.root; at != kNil || !path.empty();) {
      if (at == kNil) {
        parent = path.back();
        path.pop_back();
        require(order.empty() || nodes[order.back()].key <= nodes[parent].key,
                "record {} is out of LRU order", parent);
        order.push_back(parent);
        at = nodes[parent].child[1];
      } else if (require(at <= table.high_water && nodes[at].parent == parent &&
                             order.size() + path.size() < table.high_water,
                         "the LRU order breaks at record {}", at)) {
        path.push_back(parent = at);
        at = nodes[at].child[0];
      } else {
        return {};
      }
    }
    require(tree.first == (order.empty() ? kNil : order.front()) &&
                tree.last == (order.empty() ? kNil : order.back()),
            "the LRU order from record {} has the wrong ends", tree.root);
    return order;
  }

  void check_groups() {
    std::uint64_t in_use = 0;
    for (Id id = segment::kUngrouped; id < groups_.size(); ++id) {
      const segment::Group& group = segment_.groups[id];
      const GroupTally& tally = groups_[id];
      in_use +=
          id == segment::kUngrouped || tally.members != 0 || group.expected_blocks != 0 ? 1 : 0;
      require(group.members == tally.members && group.sealed_blocks == tally.sealed &&
                  group.disk_bytes == tally.disk_bytes,
              "the totals of group {} do not match its blocks", id);
      for (std::size_t pool = 0; pool < 2; ++pool) {
        const auto& recorded = group.pools[pool];
        const CacheTally& cache = tally.pools[pool];
        const auto order = flatten(recorded.lru.blocks, {segment_.entries, segment_.entries->lru},
                                   control_.blocks);
        require(
            recorded.cached_blocks == cache.blocks && recorded.cached_bytes == cache.bytes &&
                recorded.droppable_blocks == cache.droppable &&
                recorded.lru.bytes == cache.filed_bytes && order.size() == cache.filed_blocks &&
                (order.empty() || recorded.lru.node.key == locked_.entry(order.front()).lru.key),
            "the cache totals of group {} do not match its blocks", id);
      }
    }
    expect("groups", control_.groups.used, in_use);
  }

  void check_ledger(Pool which) {
    const segment::PoolControl& pool = segment_.pool(which);
    const PoolTally& tally = pools_[index(which)];
    const std::string name = which == Pool::kOnHeap ? "on-heap " : "off-heap ";
    expect(name + "storage bytes", pool.ledger.storage, tally.storage);
    expect(name + "execution bytes", pool.ledger.execution, tally.execution);
    expect(name + "active tasks", pool.ledger.active_tasks, tally.active_tasks);
    expect(name + "evictable bytes", pool.lru.bytes, tally.cache.filed_bytes);
    expect(name + "droppable blocks", pool.droppable_blocks, tally.cache.droppable);
    expect(name + "spillable blocks", pool.spillable_blocks,
           tally.cache.blocks - tally.cache.droppable);
    require(tally.storage + tally.execution <= pool.ledger.unified,
            "a pool of {} bytes is overdrawn", pool.ledger.unified);
    const auto filed =
        flatten(pool.lru.groups, {segment_.groups, segment_.groups->pools[index(which)].lru.node},
                control_.groups);
    expect(name + "groups in LRU order", filed.size(),
           static_cast<std::uint64_t>(std::ranges::count_if(groups_, [&](const GroupTally& group) {
             return group.pools[index(which)].filed_blocks != 0;
           })));
  }

  void check_arena(Pool which) {
    const alloc::Arena& arena = segment_.pool(which).arena;
    const alloc::Extent* extents = segment_.extents;
    const segment::Region region = segment_.layout.arenas[index(which)];
    std::uint64_t end = region.offset, holes = 0, binned = 0;
    Id previous = kNil;
    const std::uint64_t count = follow(
        arena.lowest, control_.extents, [&](Id id) { return extents[id].by_address.next.get(); },
        [&](Id id) {
          const bool unmerged =
              previous != kNil && extents[id].is_hole() && extents[previous].is_hole();
          require(extents[id].start == end && extents[id].size > 0 &&
                      extents[id].by_address.previous == previous && !unmerged,
                  "extent {} does not follow its neighbour", id);
          holes += extents[id].is_hole() ? 1 : 0;
          end = extents[id].end();
          previous = id;
        });
    for (std::size_t bin = 0; bin < arena.bins.size(); ++bin) {
      binned += follow(
          arena.bins[bin].first, control_.extents,
          [&](Id id) { return extents[id].in_bin.next.get(); },
          [&](Id id) {
            require(
                extents[id].is_hole() && alloc::ExtentAllocator::bin_of(extents[id].size) == bin,
                "extent {} is in the wrong bin", id);
          });
      require(((arena.occupied[bin / 64] >> (bin % 64)) & 1U) == (arena.bins[bin].empty() ? 0 : 1),
              "bin {} has the wrong mark", bin);
    }
    expect("end of the pool", end, region.end());
    expect("holes", binned, holes);
    expect("owned extents", count - holes, pools_[index(which)].extents);
    extents_seen_ += count;
  }

  const Locked& locked_;
  const Segment& segment_;
  const segment::Control& control_;
  std::vector<std::string> problems_;
  std::vector<GroupTally> groups_;
  std::array<PoolTally, 2> pools_;
  std::uint64_t entries_in_use_ = 0;
  std::uint64_t extents_seen_ = 0;
  std::uint64_t long_names_ = 0;
};

}  // namespace

std::vector<std::string> audit(const Locked& locked) { return Auditor(locked).run(); }

}  // namespace spillway::store
