#include "shm/client/disk_reads.hpp"

#include "shm/store/disk_copies.hpp"

namespace spillway::detail {

Status read_frames(Session& session, Id block, std::uint64_t first_frame,
                   std::span<std::byte> into) {
  store::Location tried;
  Status read =
      store::read_copy(session.segment, block, first_frame, into, session.patience(), tried);
  if (read.code() != Code::kCorrupt) return read;
  SessionLock locked(session, Insistence::kUnlessStalled);
  return locked.lock() ? store::lose_if_still_at(locked, block, tried, read) : read;
}

}  // namespace spillway::detail
