#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shm/report/listing.hpp"
#include "spillway/report.hpp"
#include "spillway/status.hpp"

namespace spillway::report {

// Watches a store without a slot or the lock, and changes nothing in it. Thread-safe.
class Monitor {
 public:
  // `store` is as in AttachOptions. Fails with kNoStore, kPermissionDenied or kIncompatible.
  static Result<Monitor> open(std::string_view store);
  explicit Monitor(std::shared_ptr<segment::Segment> segment) : segment_(std::move(segment)) {}

  // These fail with kNoStore once the store is stopped.
  Result<StoreReport> report() const;
  Result<std::vector<BlockInfo>> list(std::optional<std::string_view> group = {},
                                      std::string_view prefix = {}) const;
  Result<Listing> listing(const Selection& selection) const {
    return Listing::of(*segment_, selection);
  }

 private:
  std::shared_ptr<segment::Segment> segment_;
};

}  // namespace spillway::report
