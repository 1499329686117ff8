#pragma once

#include <optional>
#include <string>

#include "spillway/report.hpp"
#include "tools/terminal/screen_size.hpp"

namespace spillway::tools {

struct ViewOptions {
  bool colour = false;
  // Tables are shortened, and notices wrapped, to fit it.
  std::optional<ScreenSize> screen = {};
  // An earlier look at the same store, which tells a stuck lock from a busy one.
  const StoreReport* earlier = nullptr;
  // The time since then. If not 0, rates are shown.
  double seconds_since = 0;
};

// Its pid, and whether it is stopped; or "dead".
std::string coordinator_text(const StoreReport& report);

// The text of `status` and `top`.
std::string status_view(const StoreReport& report, const ViewOptions& options = {});

// Whether standard output is a terminal whose user has not declined colour.
bool output_takes_colour();

}  // namespace spillway::tools
