#include "shm/client/session/stashes.hpp"

#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/refill.hpp"

namespace spillway::detail {

Result<bool> refill(Session& session, Pool pool, const store::Refill& wanted,
                    Insistence insistence) {
  SessionLock lock(session, insistence);
  if (Status status = lock.lock(); !status) return status;
  return store::refill(lock, session.own_stash(pool).handle, pool, wanted,
                       session.wait_limit(lock.limit()));
}

// The call has succeeded, so it does not wait: the coordinator closes a stash that lies idle.
void close_own_stash(Session& session, Pool pool) {
  SessionLock lock(session);
  const store::StashHandle handle{session.own_stash(pool).handle};
  if (!lock.try_acquire() || !store::try_close_stash(lock, handle.index()))
    store::request_cleanup(session.segment);
}

}  // namespace spillway::detail
