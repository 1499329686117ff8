#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "spillway/report.hpp"

namespace spillway::tools {

struct ScreenSize {
  std::size_t rows = 0;
  std::size_t columns = 0;
};

struct ViewOptions {
  bool colour = false;
  // Tables are shortened, and notices wrapped, to fit it.
  std::optional<ScreenSize> screen = {};
  // An earlier look at the same store, which tells a stuck lock from a busy one.
  const StoreReport* earlier = nullptr;
  // The time since then. If not 0, rates are shown.
  double seconds_since = 0;
};

// The text of `status` and `top`.
std::string status_view(const StoreReport& report, const ViewOptions& options = {});

// Whether standard output is a terminal whose user has not declined colour.
bool output_takes_colour();

}  // namespace spillway::tools
