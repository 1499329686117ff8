#include "shm/store/directory/prefixes.hpp"

#include <vector>

#include "shm/store/blocks/revocation.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/expiry/expiry.hpp"

namespace spillway::store {

Result<std::size_t> remove_prefix(Lock& lock, std::string_view prefix,
                                  const segment::WaitLimit& wait_limit) {
  const Segment& segment = lock.segment;
  std::string name;
  const auto has_prefix = [&](Id id) {
    name.clear();
    append_name(segment, id, name);
    return name.starts_with(prefix);
  };
  const auto matches = [&](Id id) {
    return state_of(segment, id).has(BlockState::kVisible) && has_prefix(id);
  };

  // First, or a draft could be sealed behind the search.
  if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
  revoke_if(lock, has_prefix);
  lock.release();

  // Rows that come into use from here on are later puts, and may stay.
  const Id last = lock.control.blocks.high_water;
  if (Status mapped = segment.catch_up(); !mapped) return mapped;
  const segment::Deadline deadline(wait_limit);
  std::size_t removed = 0;
  std::vector<Id> found;
  for (Id next = segment::kFirstBlockRow; next <= last; found.clear()) {
    if (next != segment::kFirstBlockRow && deadline.interrupted())
      return segment::Deadline::interruption();
    for (; next <= last && found.size() < Lock::kWorkPerLockHold; ++next) {
      if (matches(next)) found.push_back(next);
    }
    if (Status acquired = lock.acquire(wait_limit); !acquired) return acquired;
    for (const Id id : found) {
      if (Status latched = latch_row(lock, id, wait_limit); !latched) return latched;
      // The row may be another block's by now.
      if (try_latch_row(lock, id) && matches(id) && remove_or_expire(lock, id)) ++removed;
    }
    if (Status paced = lock.pace(wait_limit, static_cast<std::uint32_t>(found.size())); !paced)
      return paced;
    lock.release();
  }
  return removed;
}

}  // namespace spillway::store
