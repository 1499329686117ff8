#pragma once

namespace spillway::bench {

// The median time, in nanoseconds, for one process to see what another has written. Neither is
// bound to a CPU, so they run where the two processes of any other workload would.
double measure_line_transfer();

}  // namespace spillway::bench
