#pragma once

#include <numeric>
#include <optional>

#include "shm/store/directory/directory.hpp"

// A spare is a row that has an extent and room for a name, and that is charged to nobody: a pool's
// headroom covers it. Each is in one cell of a stash.
namespace spillway::store {

// What a spare must have, to take a block. One of size 0 has no extent.
struct SpareKind {
  std::uint16_t word = 0;

  static SpareKind of(std::uint64_t size, std::size_t name_length) {
    return {static_cast<std::uint16_t>(size / alloc::kSmallAlignment << 4U |
                                       tail_rows_for(name_length))};
  }
  std::uint64_t size() const { return (word >> 4U) * alloc::kSmallAlignment; }
  SpareKind with_size(std::uint64_t size) const {
    return {static_cast<std::uint16_t>(of(size, 0).word | (word & 0xfU))};
  }
  std::size_t longest_name() const {
    const std::size_t rows = word & 0xfU;
    return rows == 0
               ? kInlineNameLength
               : std::min(kNameHeadLength + rows * sizeof(segment::NameTail) - 8, kMaxNameLength);
  }
  bool operator==(const SpareKind&) const = default;
};

// The word in a cell, or 0. Its stash and the lock's holder each take it by setting their flag
// with a compare-and-swap, so that a stash that stands still keeps only what it has in hand.
struct Spare {
  static constexpr std::uint64_t kInHand = std::uint64_t{1} << 48U;
  static constexpr std::uint64_t kTakenBack = kInHand << 1U;
  // It was a block, and a reader may have pinned it at the last moment. It still needs its charge.
  static constexpr std::uint64_t kMayBePinned = kInHand << 2U;

  std::uint64_t word = 0;

  static Spare of(Id row, SpareKind kind) { return {std::uint64_t{kind.word} << 32U | row}; }
  Id row() const { return static_cast<Id>(word); }
  SpareKind kind() const { return {static_cast<std::uint16_t>(word >> 32U)}; }
  bool has(std::uint64_t flag) const { return (word & flag) != 0; }
};

// Finds a stash's cells by the kinds in them. Only for whoever has its turn.
class Spares {
 public:
  using Cell = std::uint16_t;
  static constexpr Cell kNoCell = segment::Stash::kMostSpares;

  explicit Spares(segment::Stash& stash) : cells_(stash.spares), index_(stash.index) {}

  // All cells must be empty.
  void reset() {
    index_ = {};
    index_.first.fill(kNoCell);
    std::iota(index_.next.begin(), index_.next.end(), 1);
    index_.empty_count = segment::Stash::kMostSpares;
  }

  std::uint64_t bytes() const { return index_.bytes; }
  std::size_t empty_cells() const { return index_.empty_count; }
  std::atomic<std::uint64_t>& word(Cell cell) const { return cells_[cell]; }
  Spare operator[](Cell cell) const { return {cells_[cell].load(std::memory_order_relaxed)}; }
  std::uint8_t& refills_of(SpareKind kind) const { return index_.refills[list_of(kind)]; }

  bool has(SpareKind kind, std::size_t count) const {
    for (Cell cell = index_.first[list_of(kind)]; cell != kNoCell && count != 0;
         cell = index_.next[cell]) {
      count -= (*this)[cell].kind() == kind ? 1 : 0;
    }
    return count == 0;
  }

  // kNoCell if there is none, or it has been taken back.
  Cell take(SpareKind kind) {
    Cell* link = &index_.first[list_of(kind)];
    while (*link != kNoCell && (*this)[*link].kind() != kind) link = &index_.next[*link];
    if (*link == kNoCell) return kNoCell;
    const Cell cell = unlink(*link);
    Spare spare = Spare::of((*this)[cell].row(), kind);
    const bool is_ours = spare.row() != kNil && cells_[cell].compare_exchange_strong(
                                                    spare.word, spare.word | Spare::kInHand);
    alloc::crash_point();
    return is_ours ? cell : kNoCell;
  }
  // The row that the next take() may give.
  Id next_of(SpareKind kind) const {
    const Cell cell = index_.first[list_of(kind)];
    return cell == kNoCell ? kNil : (*this)[cell].row();
  }
  // Under the lock, so that nobody else takes it.
  Cell take_from_list(std::size_t list) {
    return index_.first[list] == kNoCell ? kNoCell : unlink(index_.first[list]);
  }
  // There must be one.
  Cell take_empty() {
    --index_.empty_count;
    return std::exchange(index_.first_empty, index_.next[index_.first_empty]);
  }

  // For a cell that was taken, whatever it has by now.
  void put_back(Cell cell) {
    const Spare spare = Spare::of((*this)[cell].row(), (*this)[cell].kind());
    if (spare.row() == kNil) {
      index_.next[cell] = std::exchange(index_.first_empty, cell);
      ++index_.empty_count;
      return;
    }
    index_.next[cell] = std::exchange(index_.first[list_of(spare.kind())], cell);
    index_.bytes += spare.kind().size();
    cells_[cell].store(spare.word, std::memory_order_release);
    alloc::crash_point();
  }

 private:
  static std::size_t list_of(SpareKind kind) {
    return ((kind.word >> 4U) + (kind.word & 0xfU) * 37U) % segment::Stash::SpareIndex::kLists;
  }
  Cell unlink(Cell& link) {
    index_.bytes -= (*this)[link].kind().size();
    return std::exchange(link, index_.next[link]);
  }

  decltype(segment::Stash::spares)& cells_;
  segment::Stash::SpareIndex& index_;
};

}  // namespace spillway::store
