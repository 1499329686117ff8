#include "shm/store/directory/pins.hpp"

#include "shm/segment/sync/fork_depth.hpp"

namespace spillway::store {
namespace {

std::uint64_t overflow_key(Id id, PinKind kind) { return std::uint64_t{id} << 8U | mask_of(kind); }

// A fork copies pins to another row and then the parent may drop its own. A walk could pass the
// first row too early and the second too late, so it counts only if no fork came in between.
template <typename Counts>
bool any_slot_pins(const Segment& segment, Id id, PinKind kind, const Counts& counts) {
  const segment::Control& control = segment.control;
  for (;;) {
    const std::uint64_t handovers = control.pin_handovers;
    const Id limit = control.slot_limit;
    // What we cannot see may be pinned.
    if (limit > segment.mapped_slots() && !segment.catch_up()) return true;
    for (Id slot = segment::kFirstWorkerSlot; slot < std::min(limit, segment.layout.slot_count);
         ++slot) {
      if (id < control.pin_row_length[slot] && (segment.pin_row(slot)[id] & mask_of(kind)) != 0 &&
          counts(slot)) {
        return true;
      }
    }
    if (control.pin_handovers == handovers) return false;
  }
}

}  // namespace

bool is_pinned(const Segment& segment, Id id, PinKind kind, Id except) {
  if (segment.shape.persistent != 0 && (mask_of(kind) & mask_of(PinKind::kView)) != 0 &&
      (segment.entries[id].notes & BlockEntry::kKept) != 0) {
    return true;
  }
  return any_slot_pins(segment, id, kind, [except](Id slot) { return slot != except; });
}

// One that has just ended keeps its pins until it is reaped, so the kernel is asked too.
bool is_viewed_by_the_living(const Segment& segment, Id id, Id except) {
  return any_slot_pins(segment, id, PinKind::kView, [&](Id slot) {
    return slot != except && segment.file.is_locked(slot) &&
           segment.slots[slot].state == segment::SlotState::kOccupied;
  });
}

// Called after is_pinned() under the same lock, so any slot that is not mapped is too new to own.
void clear_owners(const Segment& segment, Id id) {
  constexpr std::uint8_t kOwner = mask_of(PinKind::kOwner);
  for (Id slot = segment::kFirstWorkerSlot; slot < segment.mapped_slots(); ++slot) {
    if (id < segment.control.pin_row_length[slot] && (segment.pin_row(slot)[id] & kOwner) != 0)
      segment.pin_row(slot)[id] &= static_cast<std::uint8_t>(~kOwner);
  }
}

// Rows start on a cache line, and their lengths are whole lines.
Id next_pin(const Segment& segment, Id slot, PinKind kind, Id from, Id to) {
  const std::atomic<std::uint8_t>* cells = segment.pin_row(slot);
  const auto* words = reinterpret_cast<const std::atomic<std::uint64_t>*>(cells);
  const std::uint64_t in_each_byte = mask_of(kind) * 0x0101010101010101U;
  for (Id id = from; id < to; ++id) {
    for (; id % 64 == 0 && id < to; id += 64) {
      std::uint64_t line = 0;
#pragma GCC unroll 8
      for (Id word = 0; word < 8; ++word) line |= words[id / 8 + word].load();
      if ((line & in_each_byte) != 0) break;
    }
    if (id < to && (cells[id] & mask_of(kind)) != 0) return id;
  }
  return to;
}

void PinRow::add_to_overflow(Id id, PinKind kind) {
  const auto alone = segment::hold_off_forks();
  if (!step(id, kind, 1)) ++overflow_[overflow_key(id, kind)];
}

void PinRow::drop_from_overflow(Id id, PinKind kind) {
  const auto alone = segment::hold_off_forks();
  const auto extra = overflow_.find(overflow_key(id, kind));
  if (extra == overflow_.end()) {
    cells_[id] -= static_cast<std::uint8_t>(unit(kind));
  } else if (--extra->second == 0) {
    overflow_.erase(extra);
  }
}

bool PinRow::has_views() const {
  const Id end = pin_row_end(segment_, slot_);
  return next_pin(segment_, slot_, PinKind::kView, 0, end) < end;
}

Result<std::uint64_t> PinRow::copy_views(const PinRow& parent) {
  if (Status covered = lengthen(); !covered) return covered;
  std::uint64_t views = 0;
  for_each_pin(segment_, parent.slot_, PinKind::kView, [&](Id id) {
    const auto count = static_cast<std::uint8_t>(parent.cells_[id] & mask_of(PinKind::kView));
    cells_[id] = count;
    views += count;
    if (const auto extra = parent.overflow_.find(overflow_key(id, PinKind::kView));
        extra != parent.overflow_.end()) {
      overflow_.insert(*extra);
      views += extra->second;
    }
  });
  ++segment_.control.pin_handovers;
  return views;
}

Status PinRow::lengthen() {
  if (Status mapped = segment_.catch_up(); !mapped) return mapped;
  const auto alone = segment::hold_off_forks();
  const std::uint32_t from = length_;
  const auto to =
      static_cast<std::uint32_t>(alloc::round_up(segment_.mapped_rows(Table::kBlocks), 64));
  if (to <= from) return {};
  if (Status backed = segment_.back({segment_.layout.pin_row(slot_) + from, to - from}); !backed)
    return backed;
  length_ = to;
  return {};
}

}  // namespace spillway::store
