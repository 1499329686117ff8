#pragma once

#include <string_view>

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

// Removes the sealed blocks whose names start with these bytes, and returns how many had not
// expired. It searches without the lock: call it unlocked, as it ends.
Result<std::size_t> remove_prefix(Lock& lock, std::string_view prefix,
                                  const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
