#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "shm/coordinator/persist/committer.hpp"

namespace spillway::coordinator {

// The copies that wait for their shelf's next record, without which a power cut could bring back a
// block whose bytes are gone.
class RetiredCopies {
 public:
  void add(const RetiredCopy& retired) {
    by_shelf_.emplace(retired.shelf, retired.copy);
    bytes_ += weight(retired.copy);
  }

  void take(std::uint32_t shelf, std::vector<RetiredCopy>& into) {
    if (by_shelf_.empty()) return;
    const auto [first, end] = by_shelf_.equal_range(shelf);
    for (auto at = first; at != end; ++at) {
      into.push_back({shelf, at->second});
      bytes_ -= weight(at->second);
    }
    by_shelf_.erase(first, end);
  }

  void list_shelves(std::vector<std::uint32_t>& into) const {
    for (const auto& [shelf, copy] : by_shelf_) into.push_back(shelf);
  }
  std::uint64_t bytes() const { return bytes_; }

 private:
  // A location does not tell the size of a file of its own, which is seldom small.
  static std::uint64_t weight(const iouring::Location& copy) {
    return copy.length == 0 ? 16 * kMiB : copy.length;
  }

  std::unordered_multimap<std::uint32_t, iouring::Location> by_shelf_;
  std::uint64_t bytes_ = 0;
};

}  // namespace spillway::coordinator
