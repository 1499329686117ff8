#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace spillway::segment {

namespace fork_detail {
inline std::atomic<std::uint32_t> depth{0};
}

// Rises in the child at each fork, so an object can tell that it was inherited.
inline std::uint32_t fork_depth() { return fork_detail::depth.load(std::memory_order_relaxed); }

// Keeps other threads from forking while it is held, and makes fork_depth() count from now on.
std::unique_lock<std::mutex> hold_off_forks();

}  // namespace spillway::segment
