#include "spillway/user_memory_lock.hpp"

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/segment/memory/backing.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {

UserMemoryLock::~UserMemoryLock() {
  if (session_ == nullptr || session_->inherited()) return;
  segment::UserMemoryControl& user = session_->segment.control.user_memory;
  user.only_read.store(false, std::memory_order_relaxed);
  segment::unlock_word(user.lock, session_->tenure());
  session_->release();
}

std::span<std::byte> UserMemoryLock::bytes() const {
  const segment::Region region = session_->segment.layout.user;
  return {session_->segment.writable(region.offset), region.size};
}

bool UserMemoryLock::formatted() const { return session_->segment.control.user_memory.formatted; }

void UserMemoryLock::mark_formatted() { session_->segment.control.user_memory.formatted = true; }

void UserMemoryLock::mark_read_only() { session_->segment.control.user_memory.only_read = true; }

}  // namespace detail

Result<detail::UserMemoryLock> Client::lock_user_memory(bool reset) const {
  const auto attached = attachment_->session();
  if (!attached) return attached.status();
  detail::Session& session = **attached;
  const segment::Segment& segment = session.segment;
  if (segment.layout.user.size == 0) {
    return Status(
        Code::kNoMemory,
        "this store has no user memory; serve it with --on-heap and a --fraction below 1");
  }

  segment::UserMemoryControl& user = segment.control.user_memory;
  const Result<segment::Acquired> acquired =
      segment::try_lock_word(user.lock, session.tenure())
          ? segment::Acquired::kCleanly
          : segment::lock_word(user.lock, session.tenure(), segment, session.wait_limit(),
                               "the lock on user memory");
  if (!acquired) return detail::counted(session, detail::Operation::kOther, acquired.status());
  auto lock = detail::Access::make<detail::UserMemoryLock>(detail::share(session).release());
  // If we die before these stores, the next holder takes over from the dead in turn.
  if (*acquired == segment::Acquired::kFromTheDead) {
    if (user.formatted && !user.only_read) user.damaged = true;
    user.only_read = false;
  }
  if (reset) {
    user.formatted = false;
    user.damaged = false;
  }
  if (user.damaged) {
    return Status(Code::kOwnerDied,
                  "a worker died while it had user memory locked, so its objects may be "
                  "half changed; reset user memory and construct them again");
  }
  if (!user.backed) {
    Status backed = segment::require_memory_for("user memory", segment.layout.user.size);
    if (backed) backed = segment.back(segment.layout.user);
    if (!backed) return detail::counted(session, detail::Operation::kOther, std::move(backed));
    user.backed = true;
  }
  return lock;
}

}  // namespace spillway
