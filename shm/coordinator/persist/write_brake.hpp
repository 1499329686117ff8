#pragma once

#include <cstdint>
#include <optional>

#include "shm/segment/deadline.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

// Writers can replace blocks faster than syncs and holes give the old copies' space back. This
// holds writes while the disk has too much beside the live blocks, and something is freeing it.
class WriteBrake {
 public:
  explicit WriteBrake(const segment::Segment& segment) : segment_(segment) {}

  // `retired_bytes` wait for a record. Says whether writes are to wait.
  bool update(std::uint64_t retired_bytes, bool space_is_returning);
  // Whether the disk had too much at the last update().
  bool is_wasteful() const { return wasteful_; }
  std::optional<segment::Clock::time_point> due() const { return held_until_; }

 private:
  void count_live_bytes();

  const segment::Segment& segment_;
  std::uint64_t live_bytes_ = 0;
  segment::Clock::time_point next_count_;
  bool wasteful_ = false;
  std::optional<segment::Clock::time_point> held_until_;
};

}  // namespace spillway::coordinator
