#pragma once

#include <string>
#include <vector>

#include "shm/store/lock.hpp"

namespace spillway::store {

// Recomputes every tally and index from the entries, and returns what disagrees. It follows no id
// unchecked, so it survives a damaged store.
std::vector<std::string> audit(const Locked& locked);

}  // namespace spillway::store
