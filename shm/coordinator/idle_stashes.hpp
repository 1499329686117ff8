#pragma once

#include <array>
#include <optional>

#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Takes back what idle and stopped workers have set aside.
class IdleStashes {
 public:
  explicit IdleStashes(const segment::Segment& segment) : segment_(segment) {}

  Status close(store::Lock& lock, const segment::WaitLimit& wait_limit);
  // A pool's second stash rings the doorbell.
  std::optional<segment::Clock::time_point> due() const {
    return segment_.control.open_stashes != 0 ? std::optional(next_look_) : std::nullopt;
  }

 private:
  const segment::Segment& segment_;
  std::array<std::uint64_t, segment::kMaxStashes> uses_seen_{};
  segment::Clock::time_point next_look_;
};

}  // namespace spillway::coordinator
