#pragma once

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

// Whether the lock's holder can note one more read in its slot.
bool can_note_read(const Locked& locked);
// In the transaction that takes Step::kStartRead.
void note_reader(Locked& locked, Id id);

}  // namespace spillway::store
