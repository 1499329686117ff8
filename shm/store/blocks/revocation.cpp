#include "shm/store/blocks/revocation.hpp"

namespace spillway::store {

void revoke_if(Locked& locked, const std::function<bool(Id)>& matches) {
  for (Id slot = segment::kFirstWorkerSlot; slot < locked.control.slot_limit; ++slot) {
    locked.segment.slots[slot].drafts.for_each(locked.list_links(), [&](Id draft) {
      BlockEntry& entry = locked.entry(draft);
      if ((entry.notes & BlockEntry::kRevocable) == 0 || !matches(draft)) return;
      entry.notes |= BlockEntry::kRevoked;
      locked.wake_name_waiters(locked.segment.keys[draft].hash.load(std::memory_order_relaxed));
    });
  }
}

}  // namespace spillway::store
