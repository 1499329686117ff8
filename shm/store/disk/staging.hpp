#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "iouring/format/location.hpp"
#include "shm/store/transactions/lock.hpp"

// What has no place in a pool waits for the write queue in the staging area, which is charged to
// nobody. It is one of two things:
//
// - A whole block of at most one frame, whose level has memory and disk. It is sealed there and
//   counts as on disk. Its write is deferred until others can share it.
// - A frame of a draft, which is sealed once all of those are written. It goes with its draft.
namespace spillway::store {

inline constexpr std::uint64_t kStagedBytesWorthAWrite = iouring::kFrameSize / 2;

// Of a row that has an extent, in a pool or in staging.
inline std::span<std::byte> payload_of(const Segment& segment, Id id) {
  const alloc::Extent& extent = segment.keys[id].extent;
  return {segment.writable(extent.start), extent.length()};
}

// These need no lock.
inline std::uint64_t staging_end(const Segment& segment) {
  return segment.layout.staging.offset + segment.rows(Table::kStaging) * iouring::kFrameSize;
}
inline bool has_batch_to_write(const Segment& segment) {
  return segment.control.staging.deferred_bytes >= kStagedBytesWorthAWrite;
}
inline bool has_failed_blocks(const Segment& segment) {
  return !segment.control.staging.failed.empty();
}
// Not while it is known that their writes would fail.
inline bool can_stage_blocks(const Segment& segment) {
  return !has_failed_blocks(segment) && segment.shape.read_only == 0;
}
inline segment::Frame& frame_at(const Segment& segment, Id row) {
  return segment.control.staging.frame_rows[row - segment::kFirstFrameRow];
}

// Copies a pinned block if it is staged, and says whether it was.
Result<bool> read_staged(const Segment& segment, Id id, std::span<std::byte> into);

// The extent above a hole for `length` bytes, or kNone. While a longer one is awaited, writes under
// way must make that first.
ExtentId find_staging_hole(Locked& locked, std::uint64_t length);
// Whether those writes will free too little, because stopped writers or held blocks have the rest.
// More room is of no use while there is no row for a frame.
bool staging_should_grow(const Locked& locked);

// These give room for `length` bytes, which the caller fills without the lock, or else nothing.
// For a whole block, which seal() then leaves there.
bool stage_draft(Locked& locked, Id draft, std::uint64_t length);
// Returns the frame's row, for request_copy(), or kNil.
Id open_frame(Locked& locked, Id draft, std::uint32_t index, std::uint64_t length);

struct DraftFrames {
  Id oldest = kNil;
  std::uint32_t count = 0;
};
DraftFrames frames_of(const Locked& locked, Id draft);
// Also forgets that one has failed. Its writer must not be filling one.
void drop_frames(Locked& locked, Id draft);

// Queues the writes of up to `most` of the deferred or the failed, and returns the last, or kNil.
Id queue_staged(Locked& locked, const alloc::List& blocks, std::uint32_t most);

// For the coordinator, and a frame in Copy::kWriting.
// A stream's file is entered before its first frame is written, which is queued again for that.
void enter_stream_file(Locked& locked, Id frame, const iouring::Location& file);
// No copy means that the write failed, which the draft then notes.
void finish_frame(Locked& locked, Id frame, const std::optional<iouring::Location>& copy);
// For a block that was kept: it stays in staging until then, though it has its copy.
void unstage_if_written(Locked& locked, Id id);

}  // namespace spillway::store
