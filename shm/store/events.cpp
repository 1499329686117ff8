#include "shm/store/events.hpp"

#include "shm/store/directory.hpp"

namespace spillway::store {

void report_eviction(Locked& locked, Id id, bool on_disk) {
  locked.evictions->push_back(
      {name_of(locked.segment, id), locked.segment.keys[id].extent.length(), on_disk});
}

void record_wanted_event(Locked& locked, Event kind, Id id, std::uint64_t size) {
  segment::EventDigest& digest = locked.control.statistics.events[static_cast<std::size_t>(kind)];
  if (digest.count == 0) locked.wake_coordinator();
  if (digest.count < digest.samples.size()) {
    auto& sample = digest.samples[digest.count];
    const std::string name = name_of(locked.segment, id);
    sample.size = size;
    sample.pool_free = locked.segment.pool(locked.entry(id).pool).ledger.free();
    sample.name_length = static_cast<std::uint32_t>(name.size());
    segment::store_text(sample.name, name);
  }
  digest.count.add();
  digest.bytes.add(size);
}

}  // namespace spillway::store
