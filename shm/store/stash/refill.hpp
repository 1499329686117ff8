#pragma once

#include <atomic>

#include "shm/store/stash/turn.hpp"

// Opening a stash, and giving it enough for many calls in one hold of the lock.
namespace spillway::store {

// Opens a stash unless `handle` is that of an open one, and gives it `wanted` and more. False if
// that cannot be had at once; the call is then one for the lock.
Result<bool> refill(Lock& lock, std::atomic<std::uint64_t>& handle, Pool pool, const Refill& wanted,
                    const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
