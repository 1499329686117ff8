#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/client/session.hpp"

// Moves bytes between a worker and a block's disk copy through the transit buffers, several frames
// at a time. Every frame is whole, except the block's last.
namespace spillway::detail {

inline constexpr std::uint64_t kFrameSize = segment::kTransitBufferSize;

// For a draft. `ends_block` lets a block of one frame share a pack file.
Status write_frames(Session& session, Id draft, std::uint64_t first_frame,
                    std::span<const std::byte> bytes, bool ends_block);

}  // namespace spillway::detail
