#pragma once

#include "shm/store/internal/transaction.hpp"

namespace spillway::store {

// Adds to the transaction that seals the block, before that step. The table must have its row.
[[gnu::noinline]] void set_expiry(Locked& locked, Id id, std::uint64_t expires_at);
// The same without the lock. False, with no time set, if the row is new or a hint would have to
// fall.
[[gnu::noinline]] bool try_set_expiry(const Segment& segment, alloc::Transaction& changes, Id id,
                                      std::uint64_t expires_at);

}  // namespace spillway::store
