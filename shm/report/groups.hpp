#pragma once

#include "shm/segment/segment.hpp"
#include "spillway/report.hpp"

namespace spillway::report {

// Fills in the groups, the emptied ones too, and what adds up from them: blocks, gets and pools.
void report_groups_and_pools(const segment::Segment& segment, StoreReport& report);

}  // namespace spillway::report
