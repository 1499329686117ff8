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
// For a block that the caller has pinned.
Status read_frames(Session& session, Id block, std::uint64_t first_frame,
                   std::span<std::byte> into);

struct BlockRead {
  Id block = kNil;                   // Pinned by the caller.
  std::span<std::byte> into;         // For all of it.
  std::uint64_t frames_missing = 0;  // The result: 0 if it is whole.
};
// Reads many blocks together, small ones sharing a buffer. Fails only as a wait does. To learn why
// a block is not whole, read it alone.
Status read_blocks(Session& session, std::span<BlockRead> reads);

}  // namespace spillway::detail
