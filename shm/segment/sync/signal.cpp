#include "shm/segment/sync/signal.hpp"

#include <climits>

#include "shm/segment/sync/futex.hpp"

namespace spillway::segment {

void Signal::wait(std::uint32_t token, std::chrono::nanoseconds limit) {
  futex_wait(&word_, token, limit);
}

void Signal::wait(std::uint32_t token) { futex_wait(&word_, token, std::nullopt); }

void Signal::wake_all() {
  std::uint32_t seen = word_.load();
  while (!word_.compare_exchange_weak(seen, (seen | kArmed) + 1)) {
  }
  // A kill here loses the wake-up. Workers wait in slices, and the coordinator hears of the death.
  futex_wake(&word_, INT_MAX);
}

}  // namespace spillway::segment
