#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/client/session/session.hpp"
#include "shm/store/disk/disk_copies.hpp"

namespace spillway::detail {

// Fills the caller's own memory with whole frames of a block that it has pinned, and that is not in
// a pool. A damaged block is removed.
Status read_frames(Session& session, Id block, std::uint64_t first_frame, std::span<std::byte> into,
                   store::ReadBatch* batch = nullptr, store::BlockRead* stream = nullptr);

}  // namespace spillway::detail
