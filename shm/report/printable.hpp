#pragma once

#include <string>
#include <string_view>

namespace spillway::report {

// Users' text made safe for one line of a terminal or a log: control characters, marks that
// reorder text and invalid UTF-8 become escapes such as \n, \x1b and \u202e.
std::string printable(std::string_view text);

}  // namespace spillway::report
