#pragma once

#include <thread>

#include "shm/segment/sync/deadline.hpp"
#include "shm/segment/sync/slot_lock.hpp"

namespace spillway::coordinator {

// The slot for commands that take the store's lock, and must work when no worker slot is free.
inline Result<segment::SlotLease> take_checker_slot(const segment::Segment& segment,
                                                    Timeout timeout) {
  for (const segment::Deadline deadline({timeout});;) {
    auto lease = segment::SlotLease::try_take(segment, segment::kCheckerSlot);
    if (!lease) return lease.status();
    if (lease->has_value()) return std::move(**lease);
    if (deadline.passed())
      return deadline.timed_out("another check or resize of this store to end");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace spillway::coordinator
