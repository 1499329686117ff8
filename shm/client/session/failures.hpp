#pragma once

#include <optional>

#include "shm/client/session/session.hpp"
#include "shm/store/statistics/failures.hpp"

// Failures are counted where a public call returns them, so that one from which the library
// recovers is not, and none is counted twice.
namespace spillway::detail {

using store::Operation;
using store::Reason;

// False for a success, and for a failure that is the caller's own affair.
[[gnu::cold, gnu::noinline]] bool count_failure(const Session& session, Operation operation,
                                                const Status& status);
// For one who has no session.
[[gnu::cold]] void count_failed_attach(const segment::Segment& segment, const Status& status);

// These return what they are given. The first also unlocks.
[[gnu::cold, gnu::noinline]] Status counted(SessionLock& lock, Operation operation, Status status);
inline Status counted(const Session& session, Operation operation, Status status) {
  if (!status) count_failure(session, operation, status);
  return status;
}
template <typename T>
Result<T> counted(const Session& session, Operation operation, Result<T> result) {
  if (!result) count_failure(session, operation, result.status());
  return result;
}

// A failure's code tells its reason, but for those that have passed through one of these.
// kNoSpace from the disk tier, and not from a limit:
[[gnu::cold]] Status from_the_disk(Status status);
// kTimedOut of a get that waited for its block, which is a miss:
[[gnu::cold]] Status as_a_miss(Status status);

}  // namespace spillway::detail
