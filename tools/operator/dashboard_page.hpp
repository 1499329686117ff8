#pragma once

#include <string_view>

namespace spillway::tools {

// The text of dashboard.html, embedded by the build.
std::string_view dashboard_page();

}  // namespace spillway::tools
