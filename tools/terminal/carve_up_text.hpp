#pragma once

#include <string>
#include <string_view>

#include "alloc/sizing.hpp"
#include "spillway/report.hpp"

namespace spillway::tools {

// "  LABEL   TEXT\n", with the texts of all rows in one column.
std::string labelled_row(std::string_view label, std::string_view text);
// A row for each region that is not empty.
std::string carve_up_text(const alloc::CarveUp& sizes);
// The rows of the pools, as a running store has them.
std::string pools_text(const StoreReport& report);
std::string_view pool_label(Pool pool);
// What the directory takes, and may take.
std::string directory_text(const StoreReport& report);

}  // namespace spillway::tools
