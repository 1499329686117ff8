#pragma once

#include "shm/store/internal/advance.hpp"

namespace spillway::store {

// Commits the transaction that seals a block, in which it dooms `replaced` unless that is kNil.
void commit_sealed(Locked& locked, Id id, Id replaced, std::uint64_t length);

// Ends a block that was withdrawn and then found unpinned, and commits.
void end_unpinned(Locked& locked, Id id);

}  // namespace spillway::store
