#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/client/session/session.hpp"

// A worker's side of store/disk/staging.hpp: the copying and the waiting.
namespace spillway::detail {

// Leaves all of a draft, which is at most one frame, in staging, ready for its seal. Waits only if
// that is full. Fails with the disk's error while blocks that are staged cannot be written.
Status stage_block(Session& session, Id draft, std::span<const std::byte> bytes);

// Returns once the bytes are on disk. Every frame is whole, except the block's last. `ends_block`
// lets a block of one frame share a pack file.
Status write_frames(Session& session, Id draft, std::uint64_t first_frame,
                    std::span<const std::byte> bytes, bool ends_block);

// After a failure, these two are unlocked.
// Waits until something leaves staging, unless nothing is on its way out. Says whether it has.
Result<bool> await_staged_write(SessionLock& lock);
// Has a pinned, staged block written at once, and waits for that. If the write fails, it stays.
Status hurry_staged_block(SessionLock& lock, Id id);

}  // namespace spillway::detail
