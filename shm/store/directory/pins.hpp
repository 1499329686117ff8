#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <unordered_map>

#include "shm/store/transactions/lock.hpp"

// Each slot has a row with one byte per block, counting its views and holds. Rows rather than a
// mask in the block keep readers off each other's cache lines, and a reaper to one row.
//
// A reader raises its count and then reads the block's state. Whoever would free or move the block
// writes the state and then reads the counts. All four are sequentially consistent, so at least one
// side sees the other and backs off.
namespace spillway::store {

// A field of the byte, as its mask.
enum class PinKind : std::uint8_t { kView = 0x0f, kHold = 0x30, kOwner = 0x80 };
inline constexpr auto kViewOrHold = static_cast<PinKind>(0x3f);
// Anyone sets it, and the first of a new run of views clears it; see obstacles.hpp.
inline constexpr std::uint8_t kViewSeen = 0x40;

constexpr std::uint8_t mask_of(PinKind kind) { return static_cast<std::uint8_t>(kind); }

// Whether any slot but `except` has such a pin. Slot 0 never has one, but a block that the
// coordinator keeps counts as viewed.
bool is_pinned(const Segment& segment, Id id, PinKind kind = kViewOrHold, Id except = 0);
bool is_viewed_by_the_living(const Segment& segment, Id id, Id except);
void clear_owners(const Segment& segment, Id id);

// The first block from `from` on, and before `to`, on which a mapped slot has such a pin, or `to`.
Id next_pin(const Segment& segment, Id slot, PinKind kind, Id from, Id to);
// As far as this process can read it.
inline Id pin_row_end(const Segment& segment, Id slot) {
  return std::min(segment.control.pin_row_length[slot].load(), segment.mapped_rows(Table::kBlocks));
}
template <typename Visit>
void for_each_pin(const Segment& segment, Id slot, PinKind kind, Visit visit) {
  const Id end = pin_row_end(segment, slot);
  for (Id id = 0; (id = next_pin(segment, slot, kind, id, end)) < end; ++id) visit(id);
}

// One worker's row. Thread-safe.
class PinRow {
 public:
  PinRow(const Segment& segment, Id slot)
      : segment_(segment),
        slot_(slot),
        cells_(segment.pin_row(slot)),
        length_(segment.control.pin_row_length[slot]) {}

  // A block's cell must be covered before it is used.
  bool covers(Id id) const { return id < length_.load(std::memory_order_acquire); }
  Status cover(Id id) { return covers(id) ? Status() : lengthen(); }

  void add(Id id, PinKind kind) {
    if (!step(id, kind, 1)) add_to_overflow(id, kind);
  }
  void drop(Id id, PinKind kind) {
    if (!step(id, kind, -1)) drop_from_overflow(id, kind);
  }

  // For a fork's first hook.
  bool has_views() const;
  // Takes on a copy of each of the parent's views, and returns how many there are.
  Result<std::uint64_t> copy_views(const PinRow& parent);

  // Ownership changes only under the store's lock.
  bool owns(Id id) const { return covers(id) && (cells_[id] & mask_of(PinKind::kOwner)) != 0; }
  void own(Id id) {
    cells_[id] |= mask_of(PinKind::kOwner);
    has_owned_ = true;
  }
  bool has_owned() const { return has_owned_; }
  // Others may make this worker an owner, so it must look at its row as it detaches.
  void let_others_write() { has_owned_ = true; }

 private:
  static constexpr int unit(PinKind kind) { return mask_of(kind) & -mask_of(kind); }

  // Fails if the field is full. It leaves that value only with forks held off.
  bool step(Id id, PinKind kind, int direction) {
    std::uint8_t cell = cells_[id].load(std::memory_order_relaxed);
    while ((cell & mask_of(kind)) != mask_of(kind)) {
      const bool first_view = direction > 0 && (cell & mask_of(PinKind::kView)) == 0;
      const int base = first_view ? cell & ~kViewSeen : cell;
      if (cells_[id].compare_exchange_weak(
              cell, static_cast<std::uint8_t>(base + direction * unit(kind)))) {
        return true;
      }
    }
    return false;
  }
  void add_to_overflow(Id id, PinKind kind);
  void drop_from_overflow(Id id, PinKind kind);
  Status lengthen();

  const Segment& segment_;
  Id slot_;
  std::atomic<std::uint8_t>* cells_;
  std::atomic<std::uint32_t>& length_;
  std::atomic<bool> has_owned_ = false;
  std::unordered_map<std::uint64_t, std::uint64_t> overflow_;  // Pins beyond a full field.
};

}  // namespace spillway::store
