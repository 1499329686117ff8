#pragma once

#include <cstdint>

#include "shm/store/lock.hpp"

namespace spillway::store {

using segment::Event;

// For AttachOptions::on_eviction.
[[gnu::noinline]] void report_eviction(Locked& locked, Id id, bool on_disk);

[[gnu::noinline]] void record_wanted_event(Locked& locked, Event kind, Id id, std::uint64_t size);

// Leaves a note for the coordinator's log. The block must still have its name.
inline void record_event(Locked& locked, Event kind, Id id, std::uint64_t size) {
  const auto& digest = locked.control.statistics.events[static_cast<std::size_t>(kind)];
  if (digest.wanted.load(std::memory_order_relaxed)) record_wanted_event(locked, kind, id, size);
}

}  // namespace spillway::store
