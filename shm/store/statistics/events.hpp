#pragma once

#include <cstdint>

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

using segment::Event;

inline segment::EventDigest& digest_of(const Segment& segment, Event kind) {
  return segment.control.statistics.events[static_cast<std::size_t>(kind)];
}
inline bool logs_events(const Segment& segment, Event kind) {
  return digest_of(segment, kind).wanted.load(std::memory_order_relaxed);
}
// The next such event is to be logged with its name, which takes the lock.
inline bool wants_sample(const Segment& segment, Event kind) {
  const segment::EventDigest& digest = digest_of(segment, kind);
  return logs_events(segment, kind) && digest.sampled < digest.samples.size();
}
void count_events(Locked& locked, Event kind, std::uint64_t count, std::uint64_t bytes);

// For AttachOptions::on_eviction.
[[gnu::noinline]] void report_eviction(Locked& locked, Id id, bool on_disk);

[[gnu::noinline]] void record_wanted_event(Locked& locked, Event kind, Id id, std::uint64_t size);

// Leaves a note for the coordinator's log. The block must still have its name.
inline void record_event(Locked& locked, Event kind, Id id, std::uint64_t size) {
  if (logs_events(locked.segment, kind)) record_wanted_event(locked, kind, id, size);
}

}  // namespace spillway::store
