#pragma once

#include "shm/segment/segment.hpp"

namespace spillway::store {

// The allocator's record of an extent. Each row of the directory has one, in use or not, and at
// first the one of its own number. Two rows can trade theirs without the allocator's knowing, which
// is how memory passes from one block to another with no lock.
enum class ExtentId : alloc::Id { kNone = alloc::kNil };

inline ExtentId extent_of(const segment::Segment& segment, alloc::Id row) {
  return ExtentId{segment.entries[row].extent_link ^ row};
}
// It may change at any time while that row is a sealed block or a spare, unless it is latched.
inline alloc::Id row_of(const segment::Segment& segment, ExtentId extent) {
  const auto id = static_cast<alloc::Id>(extent);
  return segment.entries[id].row_link ^ id;
}
inline segment::ExtentRecord& record_of(const segment::Segment& segment, ExtentId extent) {
  return segment.extents[static_cast<alloc::Id>(extent)];
}

// Freeing an extent changes those beside it.
inline void prefetch_neighbours(const segment::Segment& segment, alloc::Id row) {
  const alloc::ListLinks& beside = record_of(segment, extent_of(segment, row)).links.by_address;
  __builtin_prefetch(&segment.extents[beside.previous], 1);
  __builtin_prefetch(&segment.extents[beside.next], 1);
}

// For two rows of the same size, of which one is in a pool. They trade places.
inline void trade_extents(const segment::Segment& segment, alloc::Transaction& txn,
                          alloc::Id placed, alloc::Id unplaced) {
  const auto give = [&](alloc::Id row, ExtentId extent) {
    const auto id = static_cast<alloc::Id>(extent);
    txn.set(segment.entries[row].extent_link, row ^ id);
    txn.set(segment.entries[id].row_link, row ^ id);
  };
  const ExtentId unused = extent_of(segment, unplaced);
  give(unplaced, extent_of(segment, placed));
  give(placed, unused);
  txn.set(segment.keys[unplaced].extent.start, segment.keys[placed].extent.start);
}

// An arena's allocator, by rows. A get reads its block's place from the key, so each change is
// copied there. A hole goes by the extent above it.
class Extents {
 public:
  using Id = alloc::Id;
  using Range = alloc::Range;
  using Transaction = alloc::Transaction;

  Extents(const segment::Segment& segment, alloc::Arena& arena)
      : segment_(segment),
        allocator_(arena, {segment.extents, segment.extents->extent},
                   {segment.extents, segment.extents->links}) {}

  const alloc::Extent& operator[](Id row) const { return segment_.keys[row].extent; }
  Range range(ExtentId extent) const { return allocator_[id(extent)].range(); }
  ExtentId below(ExtentId extent) const { return ExtentId{allocator_.below(id(extent))}; }
  ExtentId above(ExtentId extent) const { return ExtentId{allocator_.above(id(extent))}; }
  Range hole_below(ExtentId extent) const { return allocator_.hole_below(id(extent)); }
  std::size_t bin_below(ExtentId extent) const { return allocator_.bin_below(id(extent)); }
  Range room_for(std::uint64_t size, ExtentId upper) const {
    return allocator_.room_for(size, id(upper));
  }
  ExtentId find_hole(std::uint64_t size) const { return ExtentId{allocator_.find_hole(size)}; }
  template <typename Visit>
  void visit_largest_holes(int most, Visit visit) const {
    allocator_.visit_largest_holes(most, [&](Id upper) { return visit(ExtentId{upper}); });
  }
  bool can_extend(Id row, std::uint64_t size) const { return allocator_.can_extend(of(row), size); }
  std::uint64_t slide_target(Id row, bool upward) const {
    return allocator_.slide_target(of(row), upward);
  }

  // The rows that mark the ends never trade.
  void format(Transaction& txn, Id bottom, Id top, Range range, std::uint64_t zone) {
    allocator_.format(txn, bottom, top, range, zone);
  }
  void move_top(Transaction& txn, Id top, std::uint64_t end) { allocator_.move_top(txn, top, end); }
  void set_zone(Transaction& txn, Id bottom, Id top, std::uint64_t zone) {
    allocator_.set_zone(txn, bottom, top, zone);
  }
  // For a row that is no block, and is in no arena.
  void insert_at(Transaction& txn, Id row, ExtentId upper, Range range) {
    txn.set(segment_.extents[row].extent.measure, alloc::Extent::of_size(range.size()));
    txn.set(segment_.keys[row].extent.measure, alloc::Extent::of_size(range.size()));
    allocator_.insert_at(txn, row, id(upper), range.start);
    show_start(txn, row);
  }

  // These take a row whose key has its measure, and that was in no arena when the transaction
  // began.
  void insert(Transaction& txn, Id row, ExtentId upper) {
    const Id extent = of(row);
    txn.init(segment_.extents[extent].extent.measure, (*this)[row].measure);
    allocator_.insert(txn, extent, id(upper));
    txn.init(segment_.keys[row].extent.start, allocator_[extent].start);
  }
  void insert_all(Transaction& txn, std::span<const Id> rows, std::uint64_t size, ExtentId upper) {
    const auto place = [&](std::size_t index, std::uint64_t start) {
      txn.init(segment_.keys[rows[index]].extent.start, start);
      return of(rows[index]);
    };
    allocator_.insert_all(txn, rows.size(), size, id(upper), place);
  }

  void take_over(Transaction& txn, Id row, ExtentId upper) {
    allocator_.take_over(txn, of(row), id(upper));
    show_start(txn, row);
  }
  void remove(Transaction& txn, Id row) { allocator_.remove(txn, of(row)); }
  void adjust(Transaction& txn, Id row, std::uint64_t start, std::uint64_t measure) {
    allocator_.adjust(txn, of(row), start, measure);
    show_start(txn, row);
    txn.set(segment_.keys[row].extent.measure, measure);
  }
  void succeed(Transaction& txn, Id row, Id keeper) {
    allocator_.succeed(txn, of(row), of(keeper));
    show_start(txn, row);
  }

 private:
  static Id id(ExtentId extent) { return static_cast<Id>(extent); }
  Id of(Id row) const { return id(extent_of(segment_, row)); }
  void show_start(Transaction& txn, Id row) const {
    txn.set(segment_.keys[row].extent.start, allocator_[of(row)].start);
  }

  const segment::Segment& segment_;
  alloc::ExtentAllocator allocator_;
};

}  // namespace spillway::store
