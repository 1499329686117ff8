#include "shm/client/stashes.hpp"

#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/refill.hpp"

namespace spillway::detail {

Result<bool> restock(Session& session, Pool pool, const store::Stock& wanted,
                     Insistence insistence) {
  SessionLock lock(session, insistence);
  if (Status status = lock.lock(); !status) return status;
  return store::restock(lock, session.own_stash(pool).ticket, pool, wanted,
                        session.patience(lock.limit()));
}

// The call has succeeded, so it does not wait: the coordinator closes a stash that lies idle.
void close_own_stash(Session& session, Pool pool) {
  SessionLock lock(session);
  const store::Ticket ticket{session.own_stash(pool).ticket};
  if (!lock.try_acquire() || !store::try_close_stash(lock, ticket.index()))
    store::request_sweep(session.segment);
}

}  // namespace spillway::detail
