#pragma once

#include <thread>

#include "shm/segment/slot_lock.hpp"
#include "shm/segment/sync/deadline.hpp"

namespace spillway::coordinator {

// The slot for commands that take the store's lock, and must work when no worker slot is free.
inline Result<segment::SlotLock> take_checker_slot(const segment::Segment& segment,
                                                   Timeout timeout) {
  for (const segment::Deadline deadline({timeout});;) {
    auto slot_lock = segment::SlotLock::try_take(segment, segment::kCheckerSlot);
    if (!slot_lock) return slot_lock.status();
    if (slot_lock->has_value()) return std::move(**slot_lock);
    if (deadline.passed())
      return deadline.timed_out("another check or resize of this store to end");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace spillway::coordinator
