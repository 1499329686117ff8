#pragma once

#ifndef SPILLWAY_INSIDE_STORE
#error "only shm/store changes the metadata: call one of its functions, or add one there"
#endif

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

struct TransactionOf {
  static alloc::Transaction& lock(Locked& locked) { return locked.txn_; }
};

SPILLWAY_HOT_INLINE inline alloc::Transaction& txn(Locked& locked) {
  return TransactionOf::lock(locked);
}

}  // namespace spillway::store
