#pragma once

#include <array>
#include <cstdint>

#include "alloc/list.hpp"

namespace spillway::alloc {

// A range of a pool. A pool's extents tile it, and no two holes are neighbours.
struct Extent {
  Logged<std::uint64_t> start;
  Logged<std::uint64_t> size;
  ListLinks by_address;
  ListLinks in_bin;  // Holes only.
  Logged<Id> owner;  // kNil for a hole.

  std::uint64_t end() const { return start + size; }
  bool is_hole() const { return owner == kNil; }
};

// Holes in bins of sixteen to a doubling of size, with a bit for each bin that has any.
struct Arena {
  static constexpr std::size_t kBins = 768;

  Logged<Id> lowest;
  std::array<Logged<std::uint64_t>, kBins / 64> occupied;
  std::array<List, kBins> bins;
};

// Good-fit allocation in constant time. Its records are outside the pool, out of an overrun's
// reach. Sizes are results of charge_for(), above 0. A call takes at most kSpareExtents records.
class ExtentAllocator {
 public:
  static constexpr std::uint32_t kSpareExtents = 2;

  ExtentAllocator(Arena& arena, Slab& slab, Extent* table)
      : arena_(arena), slab_(slab), table_(table) {}

  void format(Transaction& txn, std::uint64_t start, std::uint64_t size);

  // kNil if no hole is found. The search is bounded, so it may overlook a tight one.
  Id find_hole(std::uint64_t size) const;
  bool fits(Id hole, std::uint64_t size) const;
  Id allocate_in(Transaction& txn, Id hole, std::uint64_t size, Id owner);
  void free(Transaction& txn, Id id);

  // Grows in place if the hole above allows.
  bool extend(Transaction& txn, Id id, std::uint64_t size);
  // Takes in a neighbouring hole, whole.
  void absorb(Transaction& txn, Id id, Id hole);
  // Frees all of an extent outside the given range.
  void trim(Transaction& txn, Id id, std::uint64_t start, std::uint64_t size);

  const Extent& operator[](Id id) const { return table_[id]; }
  Id lowest() const { return arena_.lowest; }
  // The neighbour if it is a hole, else kNil.
  Id hole_below(Id id) const { return if_hole(table_[id].by_address.previous); }
  Id hole_above(Id id) const { return if_hole(table_[id].by_address.next); }

  static std::size_t bin_of(std::uint64_t size);

 private:
  Id if_hole(Id id) const { return id != kNil && table_[id].is_hole() ? id : kNil; }
  std::size_t occupied_bin_from(std::size_t bin) const;
  Id insert(Transaction& txn, Id below, Id above, std::uint64_t start, std::uint64_t size,
            Id owner);
  void erase(Transaction& txn, Id id);
  void bin(Transaction& txn, Id hole);
  void unbin(Transaction& txn, Id hole);
  void resize_hole(Transaction& txn, Id hole, std::uint64_t start, std::uint64_t size);

  Arena& arena_;
  Slab& slab_;
  Extent* table_;
};

}  // namespace spillway::alloc
