#pragma once

#include <span>
#include <string_view>

#include "tools/bench/memory_work.hpp"

namespace spillway::bench {

// One line of `spillway bench ops`.
struct OpsCase {
  std::string_view name;
  std::string_view description;
  std::string_view unit;
  double (*measure)(const MemoryWork&);
  Work work;
};

std::span<const OpsCase> ops_cases();

}  // namespace spillway::bench
