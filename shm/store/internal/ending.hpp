#pragma once

#include "shm/store/internal/advance.hpp"

namespace spillway::store {

// Ends a block that was withdrawn and then found unpinned, and commits.
void end_unpinned(Locked& locked, Id id);

}  // namespace spillway::store
