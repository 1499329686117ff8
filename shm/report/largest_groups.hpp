#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "spillway/report.hpp"

namespace spillway::report {

// The `count` groups with the most in memory, then on disk.
inline std::vector<GroupReport> largest_groups(const StoreReport& report, std::size_t count) {
  std::vector<GroupReport> largest(std::min(count, report.groups.size()));
  std::partial_sort_copy(report.groups.begin(), report.groups.end(), largest.begin(), largest.end(),
                         [](const GroupReport& a, const GroupReport& b) {
                           return std::tie(b.memory_bytes, b.disk_bytes, a.name) <
                                  std::tie(a.memory_bytes, a.disk_bytes, b.name);
                         });
  return largest;
}

}  // namespace spillway::report
