#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "shm/segment/layout/control.hpp"
#include "shm/segment/layout/layout.hpp"
#include "shm/segment/memory/growing_mapping.hpp"
#include "shm/segment/memory/shm_file.hpp"

namespace spillway::segment {

// A store's segment, mapped into this process as far as its pools and tables are in use.
class Segment {
 public:
  // Fails as ShmFile::open() and parse_header() do.
  static Result<std::shared_ptr<Segment>> open(std::string_view store);
  static Result<std::shared_ptr<Segment>> open(const ShmFile& file);
  // The same, but all callers in a process get one mapping of a store: each takes many addresses.
  static Result<std::shared_ptr<Segment>> open_shared(std::string_view store);
  // Sizes and backs a file that holds only a preamble. It is not yet serving.
  static Result<std::shared_ptr<Segment>> create(const ShmFile& file, const Shape& shape);
  static std::uint64_t up_front_bytes(const Shape& shape);

  Segment(ShmFile shm_file, const Shape& fixed_shape, GrowingMapping mapping);

  std::byte* writable(std::uint64_t offset) const { return mapping_.base() + offset; }
  const std::byte* read_only(std::uint64_t offset) const {
    return writable(layout.views.offset + (offset - layout.pools.offset));
  }
  std::atomic<std::uint8_t>* pin_row(Id slot) const {
    return reinterpret_cast<std::atomic<std::uint8_t>*>(writable(layout.pin_row(slot)));
  }
  PoolControl& pool(Pool which) const { return control.pools[static_cast<std::size_t>(which)]; }
  bool stopped() const { return preamble.life.load(std::memory_order_relaxed) == Life::kStopped; }

  // The rows that have memory behind them, and those of them that this process has mapped.
  std::uint32_t rows(Table table) const { return control.rows[static_cast<std::size_t>(table)]; }
  std::uint32_t mapped_rows(Table table) const {
    return mapped_rows_[static_cast<std::size_t>(table)].load(std::memory_order_acquire);
  }
  // A pool's addresses, as far as this process has mapped them. They take in all blocks that were
  // there at the last catch_up().
  Region mapped_arena(Pool which) const {
    const auto index = static_cast<std::size_t>(which);
    return {layout.arenas[index].offset, mapped_spans_[index]};
  }
  // Slots whose pin rows are mapped for all mapped blocks.
  Id mapped_slots() const { return mapped_slots_.load(std::memory_order_acquire); }
  // Under the lock all rows are mapped. Without it, ask before following an id from the segment.
  bool reaches(Table table, Id id) const {
    return id < mapped_rows(table) || (catch_up().ok() && id < mapped_rows(table));
  }
  bool has_grown() const {
    return control.growth.load(std::memory_order_relaxed) !=
           seen_growth_.load(std::memory_order_acquire);
  }
  // Maps what others have added. Fails with kNoMemory, as under `ulimit -v`.
  [[gnu::noinline]] Status catch_up() const;

  // Maps so much of a pool's addresses, for this process alone. Fails likewise.
  Status map_pool(Pool which, std::uint64_t span) const;

  // Others may be backing the same range.
  Status back(Region region) const;
  // Backs and maps a step more of a table, and returns its new count of rows, which is for the
  // lock's holder to publish. Slow, but needs no lock. Fails with kNoSpace.
  Result<std::uint32_t> back_more(Table which, std::uint32_t from) const;

  // From now on views read `copy`, a private mapping of one mapped arena after the other, which
  // this takes over. With none they fault.
  void revoke_views(std::byte* copy) const;
  bool views_revoked() const { return views_revoked_; }

  const ShmFile file;
  const Shape shape;
  const Layout layout;

 private:
  template <typename T>
  T* at(Region region) const {
    return reinterpret_cast<T*>(writable(region.offset));
  }
  static Result<std::shared_ptr<Segment>> map(const ShmFile& file, const Shape& shape);
  Status back_up_front() const;
  // These three need forks held off, which also keeps other threads out.
  Status map_rows(Table which, std::uint32_t count) const;
  Status map_arena(std::size_t index, std::uint64_t span) const;
  Status map_pin_rows(Id slot_count, std::uint32_t blocks) const;
  Status back_rows(Table which, std::uint32_t from, std::uint32_t to) const;

  mutable GrowingMapping mapping_;
  mutable std::array<std::atomic<std::uint64_t>, 2> mapped_spans_{};
  mutable std::array<std::atomic<std::uint32_t>, kTableCount> mapped_rows_{};
  mutable std::atomic<Id> mapped_slots_ = 0;
  mutable std::atomic<std::uint32_t> seen_growth_ = 0;
  mutable bool views_revoked_ = false;

 public:
  Preamble& preamble = at<Header>({})->preamble;
  Control& control = *at<Control>(layout.control);
  Slot* const slots = at<Slot>(layout.slots);
  // A bit for each shard whose record in the catalog may be out of date; see
  // store/persist/shards.hpp.
  std::atomic<std::uint64_t>* const changed_shards =
      at<std::atomic<std::uint64_t>>(layout.changed_shards);
  BlockKey* const keys = at<BlockKey>(layout.keys);
  BlockEntry* const entries = at<BlockEntry>(layout.entries);
  ExtentRecord* const extents = at<ExtentRecord>(layout.extents);
  // When each block was last used. Any reader writes it; it is never rolled back.
  std::atomic<std::uint64_t>* const stamps = at<std::atomic<std::uint64_t>>(layout.stamps);
  // See alloc::EvictionFlags. It is the one place that names a block's group.
  Logged<std::uint32_t>* const eviction_flags = at<Logged<std::uint32_t>>(layout.eviction_flags);
  // See store/directory/bucket.hpp. Published after commit.
  std::atomic<std::uint64_t>* const buckets = at<std::atomic<std::uint64_t>>(layout.buckets);
  NameTail* const name_tails = at<NameTail>(layout.name_tails);
  Group* const groups = at<Group>(layout.groups);
  GroupHits* const group_hits = at<GroupHits>(layout.group_hits);
  TaskEntry* const tasks = at<TaskEntry>(layout.tasks);
  // See store/expiry/times.hpp. Only a sealed block's is not 0: it is stored before the state that
  // shows the block, and cleared after the state that hides it.
  std::atomic<std::uint64_t>* const expiries = at<std::atomic<std::uint64_t>>(layout.expiries);
};

}  // namespace spillway::segment
