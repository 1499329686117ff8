#pragma once

#include "shm/store/lock.hpp"

// Moving one block, for the coordinator: begin, copy without the lock, finish. Readers of the
// block wait meanwhile. Each step commits, and begin and finish need reserve_extents().
namespace spillway::store {

// Only views, open writers, execution memory and reads under way fix an extent.
bool can_move(const Segment& segment, Id id);

// Through the hole beside it. False if there is nothing to gain, or a view got there first.
bool begin_slide(Locked& locked, Id id, bool upward);
// For a draft that waits to grow: to a hole that fits its whole charge.
void begin_relocation(Locked& locked, Id id, Id hole);
// Carries on from the cursor, so a successor can call it too.
void copy_moving_block(const Segment& segment);
void finish_move(Locked& locked);

}  // namespace spillway::store
