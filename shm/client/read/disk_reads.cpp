#include "shm/client/read/disk_reads.hpp"

#include "shm/store/disk/staging.hpp"

namespace spillway::detail {

Status read_frames(Session& session, Id block, std::uint64_t first_frame, std::span<std::byte> into,
                   store::ReadBatch* batch, store::BlockRead* stream) {
  if (const Result<bool> staged = store::read_staged(session.segment, block, into);
      !staged || *staged)
    return staged.status();
  store::Location tried;
  session.slot.waiting_for.store(Wait::kDisk, std::memory_order_relaxed);
  Status read = store::read_copy(session.segment, session.tenure(), block, first_frame, into,
                                 session.wait_limit(), tried, batch, stream);
  if (session.inherited()) return read;  // A signal handler's child.
  session.slot.waiting_for.store(Wait::kNothing, std::memory_order_relaxed);
  if (read.code() != Code::kCorrupt) return read;
  SessionLock locked(session, Insistence::kUnlessStalled);
  return locked.lock() ? store::lose_if_still_at(locked, block, tried, read) : read;
}

}  // namespace spillway::detail
