#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "shm/segment/segment.hpp"
#include "shm/segment/sync/deadline.hpp"

namespace spillway::store {

// A request that all changes so far be made durable. None of this needs the lock.
class Flush {
 public:
  // Asks. The store must be persistent.
  explicit Flush(const segment::Segment& segment);

  // Nothing while it is under way.
  std::optional<Status> outcome() const;
  // Since the last call.
  bool advanced();
  // From 0 to below 1.
  double progress() const;
  // Completes "waiting for".
  std::string describe() const;

  // The timeout runs only while it does not advance.
  Status wait(const segment::WaitLimit& wait_limit, const std::function<void(double)>& on_progress);

 private:
  const segment::Segment& segment_;
  segment::Saving& saving_;
  std::uint64_t number_;
  std::uint64_t steps_ = 0;
};

}  // namespace spillway::store
