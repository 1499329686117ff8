#pragma once

#include "shm/store/lock.hpp"

// Giving back what workers leave. All of it commits per item, and can be killed and run again.
namespace spillway::store {

// Does what destructors flagged, and settles every watched block.
void sweep_abandoned(Locked& locked);

// Frees all that a slot has, and marks it vacant. The caller has the slot's lease.
void vacate(Locked& locked, Id slot);

// Vacates the slot if its worker is dead, and says whether it did. `locked` must not be held, and
// is not held afterwards.
Result<bool> reap_if_dead(Lock& locked, Id slot, const segment::Patience& patience);

}  // namespace spillway::store
