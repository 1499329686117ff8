#pragma once

#include <string>

#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

// Completes the failure of the save that `stop` asked of a live coordinator.
std::string advice_after_failed_stop(const segment::Segment& segment, Code failure);

}  // namespace spillway::coordinator
