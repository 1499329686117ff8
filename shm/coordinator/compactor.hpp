#pragma once

#include "shm/store/lock.hpp"

namespace spillway::coordinator {

// Ends a move that is under way, ours or a dead coordinator's. It unlocks for the copy.
Status complete_move(store::Lock& locked, const segment::Patience& patience);

// Finds room for the first block on the placement queue, by moving others, or refuses it. Returns
// whether there may be more to do at once. With `restoring`, a block that cannot be placed yet is
// kept waiting: extents that are being read into will be movable soon.
Result<bool> place_next(store::Lock& locked, const segment::Patience& patience, bool restoring);

}  // namespace spillway::coordinator
