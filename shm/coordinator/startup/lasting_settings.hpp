#pragma once

#include "shm/coordinator/config.hpp"
#include "shm/segment/segment.hpp"

// Settings that may change when a store is adopted, and that otherwise outlast their coordinator.
namespace spillway::coordinator {

// The config's, with what it leaves unset taken from the last coordinator.
iouring::SpillOptions spill_options_for(const StoreConfig& config, const segment::Segment& segment);
// Call it once the start cannot fail for them, so that a refused setting is not inherited.
void record_settings(const StoreConfig& config, const segment::Segment& segment);

}  // namespace spillway::coordinator
