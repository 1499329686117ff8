#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shm/store/transactions/lock.hpp"

// Workers that hold up the coordinator, and so whoever waits for that. None of this needs the lock.
namespace spillway::store {

// The slots whose stashes have a latch at this moment.
std::vector<Id> latch_holders(const Segment& segment);

// After a timeout. If a worker has the lock or a latch and stands still, this names it and the
// remedy, in words that complete "waiting for". It may take a moment, to look twice.
std::optional<std::string> describe_stall(const Segment& segment);

}  // namespace spillway::store
