#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace spillway::segment {

namespace fork_detail {
inline std::atomic<std::uint32_t> depth{0};
inline std::atomic<bool> under_way{false};
}  // namespace fork_detail

// Rises in the child at each fork, so an object can tell that it was inherited.
inline std::uint32_t fork_depth() { return fork_detail::depth.load(std::memory_order_relaxed); }

// Keeps other threads from forking while it is held, waits for one that is, and makes fork_depth()
// count from now on. It is not recursive, but does nothing inside the hooks below.
std::unique_lock<std::mutex> hold_off_forks();

// Set before the first hook runs, and sequentially consistent: that hook sees whatever a thread did
// before it found this false.
inline bool fork_under_way() { return fork_detail::under_way.load(); }

struct ForkHooks {
  void (*before)();
  void (*in_parent)();
  void (*in_child)();  // fork_depth() has risen.
};
// Call it with forks held off.
void set_fork_hooks(const ForkHooks& hooks);

}  // namespace spillway::segment
