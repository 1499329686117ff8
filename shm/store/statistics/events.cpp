#include "shm/store/statistics/events.hpp"

#include "shm/store/directory/directory.hpp"

namespace spillway::store {

void report_eviction(Locked& locked, Id id, bool on_disk) {
  locked.evictions->push_back(
      {name_of(locked.segment, id), locked.segment.keys[id].extent.length(), on_disk});
}

void count_events(Locked& locked, Event kind, std::uint64_t count, std::uint64_t bytes) {
  if (!logs_events(locked.segment, kind)) return;
  segment::EventDigest& digest = digest_of(locked.segment, kind);
  if (digest.count == 0) locked.wake_coordinator();
  digest.count.add(count);
  digest.bytes.add(bytes);
}

void record_wanted_event(Locked& locked, Event kind, Id id, std::uint64_t size) {
  segment::EventDigest& digest = digest_of(locked.segment, kind);
  if (wants_sample(locked.segment, kind)) {
    auto& sample = digest.samples[digest.sampled];
    const std::string name = name_of(locked.segment, id);
    sample.size = size;
    sample.pool_free = locked.segment.pool(locked.entry(id).pool).ledger.free();
    sample.name_length = static_cast<std::uint32_t>(name.size());
    segment::store_text(sample.name, name);
    digest.sampled.add();
  }
  count_events(locked, kind, 1, size);
}

}  // namespace spillway::store
