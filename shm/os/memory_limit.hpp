#pragma once

#include <cstdint>
#include <optional>

namespace spillway::os {

struct MemoryLimit {
  std::uint64_t limit = 0;
  std::uint64_t spare = 0;  // The page cache counts as spare, and shared memory does not.
};

// The lowest limit, and the least to spare, of this process's control group and those above it.
// `memory.high` counts, since a group beyond it is all but stopped.
std::optional<MemoryLimit> tightest_memory_limit();
// Without swap.
MemoryLimit machine_memory();

}  // namespace spillway::os
