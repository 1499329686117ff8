#pragma once

#include <optional>

#include "shm/store/directory/directory.hpp"
#include "spillway/report.hpp"

namespace spillway::store {

// For a block that was found unexpired. Takes no lock. Nothing if the block has changed since it
// was found.
std::optional<BlockInfo> describe(const Segment& segment, const Found& found);

}  // namespace spillway::store
