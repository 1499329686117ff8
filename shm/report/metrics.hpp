#pragma once

#include <string>

#include "spillway/report.hpp"

namespace spillway::report {

// Prometheus's text format. The number of series does not grow with blocks, groups or workers.
std::string to_metrics(const StoreReport& report);

}  // namespace spillway::report
