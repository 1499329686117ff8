#include "shm/client/session/failures.hpp"

#include <unistd.h>

#include <cerrno>

#include "shm/segment/layout/words.hpp"

namespace spillway::detail {

// The library's key to what a failure carries beside its code.
struct Origin {
  enum Kind : std::uint8_t { kUnmarked, kDisk, kMiss };

  static Status marked(Status status, Kind kind) {
    if (!status) status.failure_.reset(new Status::Failure{status.code(), status.message(), kind});
    return status;
  }
  static bool is(const Status& failure, Kind kind) { return failure.failure_->origin == kind; }
};

namespace {

std::optional<Reason> reason_for(const Status& status) {
  switch (status.code()) {
    case Code::kNoMemory:
      return Reason::kNoMemory;
    case Code::kNoSpace:
      return Origin::is(status, Origin::kDisk) ? Reason::kDiskFull : Reason::kLimit;
    case Code::kTimedOut:
      return Origin::is(status, Origin::kMiss) ? std::nullopt : std::optional(Reason::kTimeout);
    case Code::kIo:
      return Reason::kIoError;
    case Code::kCorrupt:
      return Reason::kCorrupt;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool count_failure(const Session& session, Operation operation, const Status& status) {
  const std::optional<Reason> reason = reason_for(status);
  if (!reason) return false;
  store::record_failure(
      session.segment,
      {operation, *reason, session.slot.pid, segment::load_text(session.slot.command),
       status.message(), session.slot.unsealed_bytes + session.slot.execution_bytes});
  return true;
}

void count_failed_attach(const segment::Segment& segment, const Status& status) {
  if (const std::optional<Reason> reason = reason_for(status)) {
    store::record_failure(segment, {Operation::kOther, *reason, ::getpid(),
                                    program_invocation_short_name, status.message()});
  }
}

Status counted(SessionLock& lock, Operation operation, Status status) {
  if (lock.held()) lock.release();
  count_failure(lock.session, operation, status);
  return status;
}

Status from_the_disk(Status status) { return Origin::marked(std::move(status), Origin::kDisk); }

Status as_a_miss(Status status) { return Origin::marked(std::move(status), Origin::kMiss); }

}  // namespace spillway::detail
