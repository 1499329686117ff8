#include "shm/store/transit.hpp"

#include "shm/segment/words.hpp"

namespace spillway::store {
namespace {

// The slot and the stage share a word, so that no kill can leave a cell without an owner.
std::uint32_t transit_word(Id slot, TransitStage stage) {
  return slot << 8U | static_cast<std::uint8_t>(stage);
}
Id slot_in(std::uint32_t word) { return word >> 8U; }
TransitStage stage_in(std::uint32_t word) { return static_cast<TransitStage>(word & 0xffU); }

}  // namespace

TransitStage stage_of(const segment::TransitCell& cell) { return stage_in(cell.state); }
Id holder_of(const segment::TransitCell& cell) { return slot_in(cell.state); }

std::optional<std::size_t> claim_transit(const Segment& segment, Id slot) {
  for (std::size_t cell = 0; cell < segment.mapped_rows(Table::kTransit); ++cell) {
    std::uint32_t free = 0;
    if (segment.transit[cell].state.compare_exchange_strong(
            free, transit_word(slot, TransitStage::kClaimed))) {
      ++segment.transit[cell].turns;
      return cell;
    }
  }
  return std::nullopt;
}

void submit_transit(const Segment& segment, std::size_t cell) {
  auto& state = segment.transit[cell].state;
  alloc::crash_point();
  state = transit_word(slot_in(state), TransitStage::kSubmitted);
  alloc::crash_point();
  segment.preamble.doorbell.notify();
}

Status transit_result(const segment::TransitCell& cell) {
  return cell.code == Code::kOk ? Status() : Status(cell.code, segment::load_text(cell.message));
}

void leave_transit(const Segment& segment, std::size_t cell, Id slot) {
  auto& state = segment.transit[cell].state;
  for (std::uint32_t seen = state; slot_in(seen) == slot;) {
    const bool submitted = stage_in(seen) == TransitStage::kSubmitted;
    if (state.compare_exchange_weak(seen,
                                    submitted ? transit_word(0, TransitStage::kOrphaned) : 0)) {
      (submitted ? segment.preamble.doorbell : segment.control.transit_changed).notify();
      return;
    }
  }
}

void complete_transit(const Segment& segment, std::size_t cell_index, const Status& result) {
  segment::TransitCell& cell = segment.transit[cell_index];
  cell.code = result.code();
  segment::store_text(cell.message, result.message());
  std::uint32_t seen = cell.state;
  if (stage_in(seen) != TransitStage::kSubmitted ||
      !cell.state.compare_exchange_strong(seen, transit_word(slot_in(seen), TransitStage::kDone))) {
    cell.state = 0;
  }
  segment.control.transit_changed.notify();
}

}  // namespace spillway::store
