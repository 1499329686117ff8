#pragma once

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "spillway/report.hpp"

namespace spillway::report {

// The `count` groups with the most in memory, then on disk. Of equals, rdd_2 is before rdd_10.
// The emptied ones come last.
inline std::vector<GroupReport> largest_groups(const StoreReport& report, std::size_t count) {
  std::vector<GroupReport> largest(std::min(count, report.groups.size()));
  std::partial_sort_copy(report.groups.begin(), report.groups.end(), largest.begin(), largest.end(),
                         [](const GroupReport& a, const GroupReport& b) {
                           const auto larger = std::tie(a.memory_bytes, a.disk_bytes) <=>
                                               std::tie(b.memory_bytes, b.disk_bytes);
                           return larger != 0 ? larger > 0
                                              : ::strverscmp(a.name.c_str(), b.name.c_str()) < 0;
                         });
  for (const GroupReport& emptied : report.emptied_groups) {
    if (largest.size() < count) largest.push_back(emptied);
  }
  return largest;
}

}  // namespace spillway::report
