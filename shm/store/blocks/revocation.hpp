#pragma once

#include <functional>

#include "shm/store/transactions/lock.hpp"

// A value that was being computed when its name was removed may rest on what the remover has just
// changed. So its draft is revoked: it no longer reserves the name, and cannot be sealed.
namespace spillway::store {

inline void make_revocable(Locked& locked, Id draft) {
  locked.entry(draft).notes |= BlockEntry::kRevocable;
}
inline bool is_revoked(const Locked& locked, Id draft) {
  return (locked.entry(draft).notes & BlockEntry::kRevoked) != 0;
}

// Asks only of the drafts that are revocable.
void revoke_if(Locked& locked, const std::function<bool(Id)>& matches);

}  // namespace spillway::store
