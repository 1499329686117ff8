#pragma once

#include "shm/store/transactions/lock.hpp"

// Giving back what workers leave. All of it commits per item, and can be killed and run again.
namespace spillway::store {

// Does what destructors flagged, and settles the watched blocks. What one hold of the lock has no
// time for is left to the next holders.
void clean_up_abandoned(Locked& locked);
// Goes on with the watched blocks, and says whether any are left.
bool settle_more_watched(Locked& locked);

// Frees all that a slot has, and marks it vacant. The caller has the slot's lock.
Status vacate(Lock& lock, Id slot, const segment::WaitLimit& wait_limit);

// Vacates the slot if its worker is dead, and says whether it did. `lock` must not be held, and
// is not held afterwards.
Result<bool> reap_if_dead(Lock& lock, Id slot, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
