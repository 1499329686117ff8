#include "shm/segment/signal.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace spillway::segment {

void Signal::wait(std::uint32_t token, std::chrono::nanoseconds limit) {
  const timespec span{limit.count() / 1'000'000'000, limit.count() % 1'000'000'000};
  ::syscall(SYS_futex, &word_, FUTEX_WAIT, token, &span);
}

void Signal::wait(std::uint32_t token) { ::syscall(SYS_futex, &word_, FUTEX_WAIT, token, nullptr); }

void Signal::wake_all() {
  std::uint32_t seen = word_.load();
  while (!word_.compare_exchange_weak(seen, (seen | kArmed) + 1)) {
  }
  // A kill here loses the wake-up. Workers wait in slices, and the coordinator hears of the death.
  ::syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
}

}  // namespace spillway::segment
