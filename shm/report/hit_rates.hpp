#pragma once

#include "shm/segment/segment.hpp"
#include "spillway/report.hpp"

namespace spillway::report {

// Fills in the recent gets and the sizing, from the report's counters, pools and groups.
void report_hit_rates(const segment::Segment& segment, StoreReport& report);

}  // namespace spillway::report
