#include "alloc/extents.hpp"

#include <bit>

#include "alloc/sizing.hpp"

namespace spillway::alloc {
namespace {

constexpr int kHolesTriedPerBin = 8;

std::uint64_t bin_bit(std::size_t bin) { return std::uint64_t{1} << (bin % 64); }

}  // namespace

std::size_t ExtentAllocator::bin_of(std::uint64_t size) {
  const std::uint64_t units = size / kSmallAlignment;
  if (units < 32) return units;
  const auto shift = static_cast<std::size_t>(std::bit_width(units)) - 5;
  return shift * 16 + (units >> shift);
}

void ExtentAllocator::format(Transaction& txn, std::uint64_t start, std::uint64_t size) {
  insert(txn, kNil, kNil, start, size, kNil);
}

std::size_t ExtentAllocator::occupied_bin_from(std::size_t bin) const {
  while (bin < Arena::kBins) {
    const std::uint64_t bits = arena_.occupied[bin / 64] >> (bin % 64);
    if (bits != 0) return bin + static_cast<std::size_t>(std::countr_zero(bits));
    bin = round_down(bin, 64) + 64;
  }
  return Arena::kBins;
}

bool ExtentAllocator::fits(Id hole, std::uint64_t size) const {
  return round_up(table_[hole].start, alignment_for(size)) + size <= table_[hole].end();
}

[[gnu::flatten]] Id ExtentAllocator::find_hole(std::uint64_t size) const {
  for (std::size_t bin = occupied_bin_from(bin_of(size)); bin < Arena::kBins;
       bin = occupied_bin_from(bin + 1)) {
    Id hole = arena_.bins[bin].last;  // Freed last, so the likeliest to be in a cache.
    for (int tried = 0; hole != kNil && tried < kHolesTriedPerBin; ++tried) {
      if (fits(hole, size)) return hole;
      hole = table_[hole].in_bin.previous;
    }
  }
  return kNil;
}

Id ExtentAllocator::allocate_in(Transaction& txn, Id hole, std::uint64_t size, Id owner) {
  Extent& extent = table_[hole];
  const std::uint64_t start = round_up(extent.start, alignment_for(size));
  if (start == extent.start && size < extent.size) {  // The hole usually stays in its bin.
    resize_hole(txn, hole, start + size, extent.size - size);
    return insert(txn, extent.by_address.previous, hole, start, size, owner);
  }
  unbin(txn, hole);
  txn.set(extent.owner, owner);
  trim(txn, hole, start, size);
  return hole;
}

void ExtentAllocator::free(Transaction& txn, Id id) {
  Extent& extent = table_[id];
  const Id below = hole_below(id);
  const Id above = hole_above(id);
  if (below == kNil && above == kNil) {
    txn.set(extent.owner, kNil);
    bin(txn, id);
    return;
  }
  const std::uint64_t start = table_[below != kNil ? below : id].start;
  const std::uint64_t end = table_[above != kNil ? above : id].end();
  erase(txn, id);
  if (below != kNil && above != kNil) {
    unbin(txn, above);
    erase(txn, above);
  }
  resize_hole(txn, below != kNil ? below : above, start, end - start);
}

bool ExtentAllocator::extend(Transaction& txn, Id id, std::uint64_t size) {
  const std::uint64_t start = table_[id].start;
  const Id above = hole_above(id);
  if (above == kNil || start % alignment_for(size) != 0 || start + size > table_[above].end()) {
    return false;
  }
  absorb(txn, id, above);
  trim(txn, id, start, size);
  return true;
}

void ExtentAllocator::absorb(Transaction& txn, Id id, Id hole) {
  Extent& extent = table_[id];
  txn.set(extent.start, std::min(extent.start.get(), table_[hole].start.get()));
  txn.add(extent.size, table_[hole].size);
  unbin(txn, hole);
  erase(txn, hole);
}

void ExtentAllocator::trim(Transaction& txn, Id id, std::uint64_t start, std::uint64_t size) {
  Extent& extent = table_[id];
  const std::uint64_t old_start = extent.start;
  const std::uint64_t old_end = extent.end();
  const std::uint64_t end = start + size;
  txn.set(extent.start, start);
  txn.set(extent.size, size);
  // Each cut-off piece is made an extent and freed, which merges it with a hole beyond.
  if (old_start < start) {
    free(txn,
         insert(txn, extent.by_address.previous, id, old_start, start - old_start, extent.owner));
  }
  if (end < old_end) {
    free(txn, insert(txn, id, extent.by_address.next, end, old_end - end, extent.owner));
  }
}

Id ExtentAllocator::insert(Transaction& txn, Id below, Id above, std::uint64_t start,
                           std::uint64_t size, Id owner) {
  const Id id = slab_.take(txn, {table_, table_->by_address.next});
  Extent& extent = table_[id];
  txn.set(extent.start, start);
  txn.set(extent.size, size);
  txn.set(extent.owner, owner);
  txn.set(extent.by_address.previous, below);
  txn.set(extent.by_address.next, above);
  txn.set(below == kNil ? arena_.lowest : table_[below].by_address.next, id);
  if (above != kNil) txn.set(table_[above].by_address.previous, id);
  if (owner == kNil) bin(txn, id);
  return id;
}

void ExtentAllocator::erase(Transaction& txn, Id id) {
  const Id below = table_[id].by_address.previous;
  const Id above = table_[id].by_address.next;
  txn.set(below == kNil ? arena_.lowest : table_[below].by_address.next, above);
  if (above != kNil) txn.set(table_[above].by_address.previous, below);
  slab_.give_back(txn, {table_, table_->by_address.next}, id);
}

void ExtentAllocator::bin(Transaction& txn, Id hole) {
  const std::size_t index = bin_of(table_[hole].size);
  arena_.bins[index].push_back(txn, {table_, table_->in_bin}, hole);
  txn.set(arena_.occupied[index / 64], arena_.occupied[index / 64] | bin_bit(index));
}

void ExtentAllocator::unbin(Transaction& txn, Id hole) {
  const std::size_t index = bin_of(table_[hole].size);
  arena_.bins[index].erase(txn, {table_, table_->in_bin}, hole);
  if (arena_.bins[index].empty()) {
    txn.set(arena_.occupied[index / 64], arena_.occupied[index / 64] & ~bin_bit(index));
  }
}

void ExtentAllocator::resize_hole(Transaction& txn, Id hole, std::uint64_t start,
                                  std::uint64_t size) {
  const bool changes_bin = bin_of(size) != bin_of(table_[hole].size);
  if (changes_bin) unbin(txn, hole);
  txn.set(table_[hole].start, start);
  txn.set(table_[hole].size, size);
  if (changes_bin) bin(txn, hole);
}

}  // namespace spillway::alloc
