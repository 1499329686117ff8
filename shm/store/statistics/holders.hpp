#pragma once

#include <cstdint>
#include <string>

#include "shm/store/transactions/lock.hpp"

// Who has a pool's memory, for messages and reports. These read every pin, so they are for a caller
// without the lock.
namespace spillway::store {

struct HolderQuery {
  Pool pool = Pool::kOnHeap;
  Id exempt_group = kNil;
  Id except_task = kNil;
  bool immovable = false;  // Only views, open writers and pages count.
};

struct Holders {
  // Pinned blocks that no eviction has met, and that the pool's totals thus take for evictable.
  std::uint64_t unparked_outside_group = 0;
  std::uint64_t unparked_in_group = 0;
  // "; pid 7 ('sort') holds the most, 2.0 MiB", or nothing if nobody holds any.
  std::string largest;
};
Holders survey_holders(const Segment& segment, const HolderQuery& query);

struct PinTotals {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;  // Of those in a pool.
  std::uint64_t removed_bytes = 0;
};
PinTotals pins_of(const Segment& segment, Id slot);

// "pid 7 ('sort')".
std::string describe_worker(const Segment& segment, Id slot);

}  // namespace spillway::store
