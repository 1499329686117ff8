#pragma once

#include <cstdint>
#include <optional>

#include "shm/store/lock.hpp"

// Data with no place in a pool crosses between a worker and the disk in a transit cell:
//
//   free -> claimed -> submitted -> done -> free
//                          `-> orphaned -> free     (the worker gave up or died)
//
// A worker orphans its cells before it lets go of their blocks. So under the lock, the blocks of a
// cell that is still submitted are those that the worker meant.
namespace spillway::store {

enum class TransitStage : std::uint8_t { kFree, kClaimed, kSubmitted, kDone, kOrphaned };

TransitStage stage_of(const segment::TransitCell& cell);
// Its worker's slot, or 0.
Id holder_of(const segment::TransitCell& cell);

// The worker's side.
std::optional<std::size_t> claim_transit(const Segment& segment, Id slot);
void submit_transit(const Segment& segment, std::size_t cell);
Status transit_result(const segment::TransitCell& cell);
// At any stage. Does nothing unless the cell is this slot's.
void leave_transit(const Segment& segment, std::size_t cell, Id slot);

// The coordinator's side, for a submitted or orphaned cell with no I/O under way.
void complete_transit(const Segment& segment, std::size_t cell, const Status& result);

}  // namespace spillway::store
