#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "alloc/list.hpp"
#include "alloc/sizing.hpp"

namespace spillway::alloc {

struct Range {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - start; }
  bool overlaps(const Range& other) const { return start < other.end && other.start < end; }
  // Where `bytes` would go, which is a result of charge_for().
  std::uint64_t start_for(std::uint64_t bytes) const {
    return round_up(start, alignment_for(bytes));
  }
  bool fits(std::uint64_t bytes) const { return start_for(bytes) + bytes <= end; }
  bool operator==(const Range&) const = default;
};

// A range of a pool, and how much of it is payload.
struct Extent {
  // One word has the size above the bytes by which the payload falls short of it.
  static constexpr unsigned kSlackBits = 12;
  static constexpr std::uint64_t of_size(std::uint64_t size) { return size << kSlackBits; }
  static constexpr std::uint64_t for_payload(std::uint64_t length) {
    return of_size(charge_for(length)) | (charge_for(length) - length);
  }

  Logged<std::uint64_t> start;  // From the segment's first byte.
  Logged<std::uint64_t> measure;

  std::uint64_t size() const { return measure >> kSlackBits; }
  std::uint64_t length() const {
    const std::uint64_t word = measure;
    return (word >> kSlackBits) - word % (1U << kSlackBits);
  }
  std::uint64_t end() const { return start + size(); }
  Range range() const { return {start, end()}; }
};
static_assert(kPageSize <= 1U << Extent::kSlackBits && kMaxSize < ~0ULL >> Extent::kSlackBits);

struct ExtentLinks {
  ListLinks by_address;
  ListLinks in_bin;  // While there is a hole below it.
};

// A hole has no record: it goes by the extent above it, so freeing never needs a row. Holes are in
// bins of sixteen to a doubling of size, with a bit for each bin that has any.
//
// Small extents keep together, so that they do not cut up the space for large ones. They take the
// holes that follow other small ones, which have bins of their own, and otherwise start a zone at
// the top of the largest hole. Large ones take the other holes, from the bottom. Either takes any
// hole rather than none.
struct Arena {
  static constexpr std::size_t kSizeBins = 768;
  static constexpr std::size_t kBins = 2 * kSizeBins;

  Logged<std::uint64_t> zone;  // With 0, small extents are placed as large ones are.

  // For compaction: the hole that it is enlarging, and the range in which nobody may allocate.
  Logged<Id> cursor;
  Logged<std::uint64_t> reserved_start;
  Logged<std::uint64_t> reserved_end;
  std::array<Logged<std::uint64_t>, kBins / 64> occupied;
  std::array<Logged<Id>, kBins> bins;  // The hole freed last, the likeliest to be in a cache.

  Range reserved() const { return {reserved_start, reserved_end}; }
};

// Good-fit allocation in constant time. Its records are outside the pool, out of an overrun's
// reach. It is all inline, as it is half of a small put.
class ExtentAllocator {
 public:
  ExtentAllocator(Arena& arena, Column<Extent> extents, Column<ExtentLinks> links)
      : arena_(arena), extents_(extents), links_(links) {}

  // Two empty extents mark the ends, so every other has both neighbours.
  void format(Transaction& txn, Id bottom, Id top, Range range, std::uint64_t zone) {
    txn.set(arena_.zone, zone);
    txn.set(extents_[bottom].start, range.start);
    txn.set(extents_[top].start, range.end);
    join(txn, bottom, top);
    rebin(txn, top, 0, bin_below(top));
  }

  // Makes the arena longer, or shorter by a part of its last hole.
  void move_top(Transaction& txn, Id top, std::uint64_t end) {
    const std::size_t was = bin_below(top);
    txn.set(extents_[top].start, end);
    rebin(txn, top, was, bin_below(top));
  }

  // Holes are binned by whether there are zones, so only an empty arena can begin to have them.
  void set_zone(Transaction& txn, Id bottom, Id top, std::uint64_t zone) {
    if (arena_.zone != 0 || below(top) == bottom)
      txn.set(arena_.zone, arena_.zone != 0 ? std::max(zone, kLargeBlock) : zone);
  }

  const Extent& operator[](Id id) const { return extents_[id]; }
  Id below(Id id) const { return links_[id].by_address.previous; }
  Id above(Id id) const { return links_[id].by_address.next; }
  Range hole_below(Id id) const { return {extents_[below(id)].end(), extents_[id].start}; }
  // 0 if there is no hole.
  std::size_t bin_below(Id id) const { return bin_for(hole_below(id).size(), below(id)); }

  // The extent above a hole outside the reserved range that fits, or kNil. The search is bounded,
  // so it may overlook a tight one.
  Id find_hole(std::uint64_t size) const {
    if (!keeps_to_zones(size)) {
      const Id found = find_tightest(size, 0);
      return found != kNil ? found : find_tightest(size, Arena::kSizeBins);
    }
    Id found = find_tightest(size, Arena::kSizeBins);
    for (std::size_t bin = Arena::kSizeBins;
         found == kNil && (bin = occupied_bin_below(bin)) >= bin_of(size);)
      found = find_in_bin(bin, size);
    return found;
  }
  // The part of a hole that extents of this size fill, from its start.
  Range room_for(std::uint64_t size, Id upper) const {
    const Range hole = hole_below(upper);
    if (!keeps_to_zones(size) || keeps_to_zones(extents_[below(upper)].size()))
      return {hole.start_for(size), hole.end};
    return {hole.end - std::min(hole.size(), arena_.zone.get()), hole.end};
  }

  // Shows `visit` up to `most` holes, about in falling size, until it returns true.
  template <typename Visit>
  void visit_largest_holes(int most, Visit visit) const {
    for (std::size_t size_bin = Arena::kSizeBins; size_bin-- > 0;) {
      for (const std::size_t bin : {size_bin, size_bin + Arena::kSizeBins}) {
        for (Id id = arena_.bins[bin]; id != kNil; id = links_[id].in_bin.next) {
          if (most-- == 0 || visit(id)) return;
        }
      }
    }
  }

  // Puts an extent that has its measure in the hole below `upper`, which must fit it. It must have
  // been out of the pool when the transaction began.
  void insert(Transaction& txn, Id id, Id upper) {
    insert_at(txn, id, upper, room_for(extents_[id].size(), upper).start);
  }
  void insert_at(Transaction& txn, Id id, Id upper, std::uint64_t start) {
    const std::size_t was = bin_below(upper);
    link_below(txn, id, upper, start);
    rebin(txn, upper, was, bin_below(upper));
    rebin(txn, id, 0, bin_below(id));
  }

  // As insert() for `count` small extents of one size, side by side. It logs as little as for one.
  // `place` is told the index and the start of each, and returns its id.
  template <typename Place>
  void insert_all(Transaction& txn, std::size_t count, std::uint64_t size, Id upper, Place place) {
    const std::size_t was = bin_below(upper);
    const std::uint64_t first_start = room_for(size, upper).start;
    const Id before = below(upper);
    Id lower = before;
    for (std::size_t index = 0; index < count; ++index) {
      const std::uint64_t start = first_start + index * size;
      const Id id = place(index, start);
      txn.init(extents_[id].start, start);
      txn.init(extents_[id].measure, Extent::of_size(size));
      txn.init(links_[id].by_address.previous, lower);
      if (index == 0) txn.set(links_[lower].by_address.next, id);
      txn.init(links_[lower].by_address.next, id);
      lower = id;
    }
    join(txn, lower, upper);
    rebin(txn, upper, was, bin_below(upper));
    rebin(txn, above(before), 0, bin_below(above(before)));
  }

  // As insert(), for an extent that has left another arena in this transaction.
  void take_over(Transaction& txn, Id id, Id upper) {
    // Logs what insert() does not.
    txn.set(extents_[id].start, std::uint64_t{0});
    txn.set(links_[id].by_address.previous, kNil);
    txn.set(links_[id].by_address.next, kNil);
    insert(txn, id, upper);
  }

  void remove(Transaction& txn, Id id) {
    const Id upper = above(id);
    const std::size_t was = bin_below(upper);
    rebin(txn, id, bin_below(id), 0);
    join(txn, below(id), upper);
    rebin(txn, upper, was, bin_below(upper));
    if (arena_.cursor == id) txn.set(arena_.cursor, upper);
  }

  // Whether it is aligned for that size, and the hole above allows it, whatever the reserved range.
  bool can_extend(Id id, std::uint64_t size) const {
    const std::uint64_t start = extents_[id].start;
    return start % alignment_for(size) == 0 && start + size <= extents_[above(id)].start;
  }

  // Changes an extent within the room between its neighbours.
  void adjust(Transaction& txn, Id id, std::uint64_t start, std::uint64_t measure) {
    const Id upper = above(id);
    const std::size_t lower_was = bin_below(id);
    const std::size_t upper_was = bin_below(upper);
    txn.set(extents_[id].start, start);
    txn.set(extents_[id].measure, measure);
    rebin(txn, id, lower_was, bin_below(id));
    rebin(txn, upper, upper_was, bin_below(upper));
  }

  // Moves an extent to the place of `keeper`, which is at least as large and leaves the pool.
  void succeed(Transaction& txn, Id id, Id keeper) {
    remove(txn, id);
    const Id upper = above(keeper);
    const bool at_cursor = arena_.cursor == keeper;
    remove(txn, keeper);
    if (at_cursor) txn.set(arena_.cursor, id);
    const std::size_t was = bin_below(upper);
    txn.set(extents_[id].start, extents_[keeper].start);
    join(txn, below(upper), id);
    join(txn, id, upper);
    rebin(txn, upper, was, bin_below(upper));
    rebin(txn, id, 0, bin_below(id));
  }

  // Where a slide across the hole above or below would put an extent.
  std::uint64_t slide_target(Id id, bool upward) const {
    const std::uint64_t size = extents_[id].size();
    return upward ? round_down(extents_[above(id)].start - size, alignment_for(size))
                  : hole_below(id).start_for(size);
  }

  static std::size_t bin_of(std::uint64_t size) {
    const std::uint64_t units = size / kSmallAlignment;
    if (units < 32) return units;
    const auto shift = static_cast<std::size_t>(std::bit_width(units)) - 5;
    return shift * 16 + (units >> shift);
  }

 private:
  // The ends are empty, and so are not small.
  bool keeps_to_zones(std::uint64_t size) const {
    return size - 1 < kLargeBlock - 1 && arena_.zone != 0;
  }
  std::size_t bin_for(std::uint64_t hole, Id lower) const {
    if (hole == 0) return 0;
    return bin_of(hole) + (keeps_to_zones(extents_[lower].size()) ? Arena::kSizeBins : 0);
  }

  Id find_in_bin(std::size_t bin, std::uint64_t size) const {
    constexpr int kHolesTriedPerBin = 8;
    Id id = arena_.bins[bin];
    for (int tried = 0; id != kNil && tried < kHolesTriedPerBin; ++tried) {
      const Range hole = hole_below(id);
      if (hole.fits(size) && !hole.overlaps(arena_.reserved())) return id;
      id = links_[id].in_bin.next;
    }
    return kNil;
  }
  Id find_tightest(std::uint64_t size, std::size_t first_bin) const {
    for (std::size_t bin = occupied_bin_from(first_bin + bin_of(size));
         bin < first_bin + Arena::kSizeBins; bin = occupied_bin_from(bin + 1)) {
      if (const Id id = find_in_bin(bin, size); id != kNil) return id;
    }
    return kNil;
  }

  // 0 if there is none.
  std::size_t occupied_bin_below(std::size_t bin) const {
    for (; bin > 0; bin = round_down(bin - 1, 64)) {
      const std::uint64_t bits = arena_.occupied[(bin - 1) / 64] << (63 - (bin - 1) % 64);
      if (bits != 0) return bin - 1 - static_cast<std::size_t>(std::countl_zero(bits));
    }
    return 0;
  }
  std::size_t occupied_bin_from(std::size_t bin) const {
    while (bin < Arena::kBins) {
      const std::uint64_t bits = arena_.occupied[bin / 64] >> (bin % 64);
      if (bits != 0) return bin + static_cast<std::size_t>(std::countr_zero(bits));
      bin = round_down(bin, 64) + 64;
    }
    return Arena::kBins;
  }

  void join(Transaction& txn, Id lower, Id upper) {
    txn.set(links_[lower].by_address.next, upper);
    txn.set(links_[upper].by_address.previous, lower);
  }

  void link_below(Transaction& txn, Id id, Id upper, std::uint64_t start) {
    const Id lower = below(upper);
    txn.init(extents_[id].start, start);
    txn.init(links_[id].by_address.previous, lower);
    txn.init(links_[id].by_address.next, upper);
    txn.set(links_[lower].by_address.next, id);
    txn.set(links_[upper].by_address.previous, id);
  }

  // For a change in the hole below `id`. Bin 0 stands for none.
  void rebin(Transaction& txn, Id id, std::size_t from, std::size_t to) {
    if (from == to) return;
    ListLinks& own = links_[id].in_bin;
    if (from != 0) {
      txn.set(own.previous == kNil ? arena_.bins[from] : links_[own.previous].in_bin.next,
              own.next);
      if (own.next != kNil) txn.set(links_[own.next].in_bin.previous, own.previous);
      if (arena_.bins[from] == kNil) flip_mark(txn, from);
    }
    if (to != 0) {
      const Id first = arena_.bins[to];
      txn.set(own.previous, kNil);
      txn.set(own.next, first);
      txn.set(arena_.bins[to], id);
      if (first == kNil) {
        flip_mark(txn, to);
      } else {
        txn.set(links_[first].in_bin.previous, id);
      }
    }
  }

  void flip_mark(Transaction& txn, std::size_t bin) {
    txn.set(arena_.occupied[bin / 64], arena_.occupied[bin / 64] ^ std::uint64_t{1} << (bin % 64));
  }

  Arena& arena_;
  Column<Extent> extents_;
  Column<ExtentLinks> links_;
};

}  // namespace spillway::alloc
