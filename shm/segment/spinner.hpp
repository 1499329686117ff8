#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "shm/segment/deadline.hpp"
#include "shm/segment/word_lock.hpp"

namespace spillway::segment {

// A fast disk reads this much in about the time that the sleeps and wake-ups around it would take.
inline constexpr std::uint64_t kLargestReadToSpinFor = 32 * kKiB;

// Waits without sleeping, for as long as that keeps paying: on a slow disk or a busy machine it
// soon tries only one wait in hundreds.
class Spinner {
 public:
  template <typename Ready>
  bool await(const Ready& ready) {
    if (to_skip_ > 0) {
      --to_skip_;
      return false;
    }
    for (const auto end = Clock::now() + kLongestSpin; !ready(); relax_cpu()) {
      if (Clock::now() < end) continue;
      to_skip_ = penalty_ = std::min(2 * penalty_ + 1, kMostSkipped);
      return false;
    }
    penalty_ /= 2;
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kLongestSpin{150};
  static constexpr std::uint32_t kMostSkipped = 255;

  std::uint32_t penalty_ = 0;
  std::uint32_t to_skip_ = 0;
};

}  // namespace spillway::segment
