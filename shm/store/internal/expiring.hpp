#pragma once

#include "shm/store/internal/transaction.hpp"

namespace spillway::store {

// Adds to the transaction that seals the block, before that step. The table must have its row.
[[gnu::noinline]] void set_expiry(Locked& locked, Id id, std::uint64_t expires_at);

}  // namespace spillway::store
