#pragma once

#include <cstdint>

#include "shm/store/directory/directory.hpp"
#include "shm/store/expiry/times.hpp"

// Blocks with a ttl. One that has expired stays sealed until somebody removes it, so whoever looks
// for a name on a user's behalf does it through here.
namespace spillway::store {

// For a block whose state has kExpires. Also true if this process cannot map its time, which
// Segment::catch_up() then tells.
[[gnu::noinline]] bool is_past_its_time(const Segment& segment, Id id);

inline bool has_expired(const Segment& segment, const Found& found) {
  return found.state.has(BlockState::kExpires) && is_past_its_time(segment, found.id);
}
inline bool has_expired(const Locked& locked, Id id) {
  return has_expired(locked.segment, {id, state_of(locked.segment, id)});
}

// As find_visible(), but an expired block is a miss.
inline Found find_live(const Segment& segment, const Name& name) {
  for (;;) {
    const Found found = find_visible(segment, name);
    if (!has_expired(segment, found)) return found;
    if (unchanged(segment, found)) return {};
  }
}

// Removes a sealed block, and counts it as expired.
[[gnu::noinline]] void expire(Locked& locked, Id id);
// Removes a sealed block, and says whether it was still live.
bool remove_or_expire(Locked& locked, Id id);
[[gnu::noinline]] NameSite expire_and_locate(Locked& locked, Id id, const Name& name);

// As locate(), but it first removes an expired block of that name.
inline NameSite locate_live(Locked& locked, const Name& name) {
  const NameSite site = locate(locked, name);
  if (site.sealed == kNil || !has_expired(locked, site.sealed)) return site;
  return expire_and_locate(locked, site.sealed, name);
}

// Needs no lock. If false, no block has expired.
inline bool expiry_is_due(const Segment& segment) {
  const std::uint64_t soonest = segment.control.expiry.soonest;
  return soonest != 0 && soonest <= unix_milliseconds();
}

// For whoever takes the lock from the dead.
void distrust_expiry_hints(const Locked& locked);

// Removes expired blocks, `most` at most, and returns how many.
Result<std::size_t> remove_expired(Lock& lock, std::size_t most,
                                   const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
