#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "shm/coordinator/persist/commit.hpp"

namespace spillway::coordinator {

// The copies that wait for their shelf's next record, without which a power cut could bring back a
// block whose bytes are gone.
class RetiredCopies {
 public:
  void add(const RetiredCopy& retired) { by_shelf_.emplace(retired.shelf, retired); }
  bool has(std::uint32_t shelf) const { return !by_shelf_.empty() && by_shelf_.contains(shelf); }

  void take(std::uint32_t shelf, std::vector<RetiredCopy>& into) {
    if (by_shelf_.empty()) return;
    const auto [first, end] = by_shelf_.equal_range(shelf);
    for (auto at = first; at != end; ++at) into.push_back(at->second);
    by_shelf_.erase(first, end);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [shelf, retired] : by_shelf_) visit(retired);
  }

 private:
  std::unordered_multimap<std::uint32_t, RetiredCopy> by_shelf_;
};

}  // namespace spillway::coordinator
