#pragma once

#include <cstddef>

namespace spillway::tools {

struct ScreenSize {
  std::size_t rows = 0;
  std::size_t columns = 0;
};

}  // namespace spillway::tools
