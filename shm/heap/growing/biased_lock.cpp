#include "shm/heap/growing/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace spillway::heap {
namespace {

bool membarrier(int command) { return ::syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

bool BiasedLock::prepare() { return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

bool BiasedLock::close() noexcept {
  if (!is_open()) return true;
  open_.store(false);
  const bool ordered = membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  // A sleep and not a yield, since the owner may have been preempted and have a lower priority.
  while (inside_.load(std::memory_order_acquire))
    std::this_thread::sleep_for(std::chrono::microseconds(10));
  return ordered;
}

}  // namespace spillway::heap
