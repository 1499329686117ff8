#pragma once

#include <functional>

#include "shm/store/directory/directory.hpp"

// Looking at all sealed blocks, without the lock.
namespace spillway::store {

// Whether the process goes on mapping the rows that it has read. They count in its RSS.
enum class Pages : std::uint8_t { kKeep, kLetGo };

// Visits every name that is there from start to end, though it be replaced meanwhile, and may visit
// one more than once. `visit` returns false if the block changed as it was read.
Status visit_sealed_blocks(const Segment& segment, Pages pages,
                           const std::function<bool(const Found&)>& visit);

// With those that have expired and are not yet removed.
std::uint64_t count_sealed_blocks(const Segment& segment);

}  // namespace spillway::store
