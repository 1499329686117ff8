#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "alloc/journal.hpp"

namespace spillway::alloc {

// One pool's accounting under Spark's unified memory manager:
//   storage + execution + free() == unified.
struct Ledger {
  Logged<std::uint64_t> unified;
  Logged<std::uint64_t> storage_region;
  Logged<std::uint64_t> storage;
  Logged<std::uint64_t> execution;
  Logged<std::uint64_t> active_tasks;

  std::uint64_t free() const { return unified - storage - execution; }

  // What must be evicted to store `size` bytes, or nothing if they cannot fit even then.
  std::optional<std::uint64_t> storage_shortfall(std::uint64_t size) const {
    if (size > unified - execution) return std::nullopt;
    return size - std::min(size, free());
  }

  // What execution may try to evict for a request of `size` bytes.
  std::uint64_t execution_shortfall(std::uint64_t size) const {
    if (size <= free() || storage <= storage_region) return 0;
    return std::min(size - free(), storage - storage_region);
  }

  // What all tasks together can have: execution does not evict the storage region.
  std::uint64_t execution_limit() const {
    return unified - std::min(storage.get(), storage_region.get());
  }
  // What an active task waits for.
  std::uint64_t execution_floor() const { return (unified - storage) / (2 * active_tasks); }

  // What an active task that holds `held` gets of `size` bytes, or nothing if it must wait.
  std::optional<std::uint64_t> execution_grant(std::uint64_t size, std::uint64_t held) const {
    const std::uint64_t cap = execution_limit() / active_tasks;
    const std::uint64_t grant = std::min({size, cap - std::min(cap, held), free()});
    if (grant < size && held + grant < execution_floor()) return std::nullopt;
    return grant;
  }
};

}  // namespace spillway::alloc
