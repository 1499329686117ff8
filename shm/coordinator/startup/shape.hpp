#pragma once

#include "shm/coordinator/config.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

// The shape of a new store. Fails with kInvalidArgument.
Result<segment::Shape> shape_for(const StoreConfig& config);

// An earlier release's shape, with this release's defaults. Fails with kInvalidArgument.
Result<segment::Shape> shape_after_upgrade(segment::Shape old, const StoreConfig& config);

// Fails with kInvalidArgument if the config sets something that the existing store has otherwise.
Status require_adoptable(const segment::StoreName& name, const segment::Preamble& preamble,
                         const segment::Shape& has, const StoreConfig& config);
// The same, but its sizes may be the first or the present ones. It keeps the latter.
Status require_adoptable(const segment::Segment& segment, const StoreConfig& config);

}  // namespace spillway::coordinator
