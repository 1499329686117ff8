#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

std::uint64_t overflow_key(Id id, PinKind kind) {
  return std::uint64_t{id} << 8U | static_cast<std::uint8_t>(kind);
}

// Stops when `visit` returns true, and says whether it did.
template <typename Visit>
bool any_cell(const Segment& segment, Id id, Visit visit) {
  const Id limit = segment.control.slot_limit;
  for (Id slot = segment::kFirstWorkerSlot; slot < limit; ++slot) {
    if (id < segment.control.pin_row_length[slot] && visit(slot, segment.pin_row(slot)[id]))
      return true;
  }
  return false;
}

}  // namespace

bool is_pinned(const Segment& segment, Id id, PinKind kind, Id except) {
  return any_cell(segment, id, [&](Id slot, const std::atomic<std::uint8_t>& cell) {
    return (cell & static_cast<std::uint8_t>(kind)) != 0 && slot != except;
  });
}

void clear_owners(const Segment& segment, Id id) {
  any_cell(segment, id, [](Id, std::atomic<std::uint8_t>& cell) {
    if (cell > static_cast<std::uint8_t>(kViewOrHold))
      cell &= static_cast<std::uint8_t>(kViewOrHold);
    return false;
  });
}

std::uint64_t count_pinned(const Segment& segment, Id slot) {
  const auto* words = reinterpret_cast<const std::atomic<std::uint64_t>*>(segment.pin_row(slot));
  const std::uint32_t length = segment.control.pin_row_length[slot];
  constexpr std::uint64_t kCounts = 0x7f7f7f7f7f7f7f7f;
  std::uint64_t count = 0;
  for (std::uint32_t i = 0; i < length / 8; ++i) {
    // Adding carries into the top bit of each byte that has a count.
    const std::uint64_t counts = words[i].load(std::memory_order_relaxed) & kCounts;
    if (counts != 0)
      count += static_cast<std::uint64_t>(std::popcount((counts + kCounts) & ~kCounts));
  }
  return count;
}

void PinRow::add_to_overflow(Id id, PinKind kind) {
  const std::lock_guard lock(mutex_);
  if (!step(id, kind, 1)) ++overflow_[overflow_key(id, kind)];
}

void PinRow::drop_from_overflow(Id id, PinKind kind) {
  const std::lock_guard lock(mutex_);
  const auto extra = overflow_.find(overflow_key(id, kind));
  if (extra == overflow_.end()) {
    cells_[id] -= static_cast<std::uint8_t>(unit(kind));
  } else if (--extra->second == 0) {
    overflow_.erase(extra);
  }
}

Status PinRow::lengthen() {
  const std::lock_guard lock(mutex_);
  const std::uint32_t from = length_;
  const auto to =
      static_cast<std::uint32_t>(alloc::round_up(segment_.control.blocks.backed + 1, 8));
  if (to <= from) return {};
  const std::uint64_t row = segment_.layout.pins.offset + slot_ * segment_.layout.pin_row_stride;
  if (Status backed = segment_.back({row + from, to - from}); !backed) return backed;
  length_ = to;
  return {};
}

}  // namespace spillway::store
