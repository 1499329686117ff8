#include "shm/store/disk/staging.hpp"

#include <unistd.h>

#include <algorithm>

#include "shm/os/system_error.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/placement/memory.hpp"

namespace spillway::store {
namespace {

void give_staged_extent(Locked& locked, Id id, ExtentId upper, std::uint64_t length) {
  // A late reader of what was here must see the state that ended it.
  std::atomic_thread_fence(std::memory_order_release);
  txn(locked).set(locked.segment.keys[id].extent.measure, alloc::Extent::for_payload(length));
  if (length != 0) locked.staged_extents().insert(txn(locked), id, upper);
}

void free_frame(Locked& locked, Id frame) {
  advance(locked, frame, Step::kFree);
  txn(locked).commit();
}

Id free_frame_row(const Locked& locked) {
  for (Id row = segment::kFirstFrameRow; row < segment::kFirstBlockRow; ++row) {
    if (locked.entry(row).phase() == Phase::kFree) return row;
  }
  return kNil;
}

}  // namespace

ExtentId find_staging_hole(Locked& locked, std::uint64_t length) {
  segment::Staging& staging = locked.control.staging;
  Extents extents = locked.staged_extents();
  const ExtentId top{segment::kStagingTopRow};
  if (length == 0) return top;
  if (extents.range(top).start != staging_end(locked.segment)) {
    extents.move_top(txn(locked), segment::kStagingTopRow, staging_end(locked.segment));
    txn(locked).commit();
  }
  const std::uint64_t size = alloc::charge_for(length);
  const std::uint64_t awaited = staging.outgoing_bytes != 0 ? staging.wanted.get() : 0;
  const ExtentId upper = awaited > size && extents.find_hole(awaited) == ExtentId::kNone
                             ? ExtentId::kNone
                             : extents.find_hole(size);
  staging.wanted = upper == ExtentId::kNone ? std::max(awaited, size) : 0;
  return upper;
}

bool staging_should_grow(const Locked& locked) {
  return locked.control.staging.outgoing_bytes < 2 * iouring::kFrameSize &&
         free_frame_row(locked) != kNil;
}

bool stage_draft(Locked& locked, Id draft, std::uint64_t length) {
  give_up_memory(locked, draft);
  const ExtentId upper =
      has_failed_blocks(locked.segment) ? ExtentId::kNone : find_staging_hole(locked, length);
  if (upper == ExtentId::kNone) return false;
  give_staged_extent(locked, draft, upper, length);
  advance(locked, draft, Step::kStage);
  txn(locked).commit();
  return true;
}

Id open_frame(Locked& locked, Id draft, std::uint32_t index, std::uint64_t length) {
  const Id row = free_frame_row(locked);
  const ExtentId upper = row != kNil ? find_staging_hole(locked, length) : ExtentId::kNone;
  if (upper == ExtentId::kNone) return kNil;
  txn(locked).init(frame_at(locked.segment, row).draft, draft);
  txn(locked).init(frame_at(locked.segment, row).index, index);
  give_staged_extent(locked, row, upper, length);
  advance(locked, row, Step::kOpenFrame);
  txn(locked).commit();
  return row;
}

DraftFrames frames_of(const Locked& locked, Id draft) {
  DraftFrames frames;
  locked.control.staging.frames.for_each(locked.list_links(), [&](Id frame) {
    if (frame_at(locked.segment, frame).draft == draft && frames.count++ == 0)
      frames.oldest = frame;
  });
  return frames;
}

[[gnu::noinline]] void drop_frames(Locked& locked, Id draft) {
  locked.control.staging.frames.for_each(locked.list_links(), [&](Id frame) {
    if (frame_at(locked.segment, frame).draft == draft) free_frame(locked, frame);
  });
  locked.entry(draft).notes &= static_cast<std::uint8_t>(~BlockEntry::kLostFrame);
}

Id queue_staged(Locked& locked, const alloc::List& blocks, std::uint32_t most) {
  Id last = kNil;
  for (; most > 0 && !blocks.empty(); --most) request_copy(locked, last = blocks.first);
  return last;
}

void enter_stream_file(Locked& locked, Id frame, const iouring::Location& file) {
  advance(locked, frame, Step::kRepeatWrite);
  set_disk_copy(locked, frame_at(locked.segment, frame).draft, file);
  locked.wake_job_waiters();
}

void finish_frame(Locked& locked, Id frame, const std::optional<iouring::Location>& copy) {
  const Id draft = frame_at(locked.segment, frame).draft;
  if (!copy) {
    // First, so that no kill leaves a draft that lacks a frame and does not know it.
    locked.entry(draft).notes |= BlockEntry::kLostFrame;
    return free_frame(locked, frame);
  }
  advance(locked, frame, Step::kFree);
  set_disk_copy(locked, draft, *copy);
}

void unstage_if_written(Locked& locked, Id id) {
  const Condition condition = locked.entry(id).condition;
  if (is_staged(condition) && condition.copy == Copy::kPresent) give_up_memory(locked, id);
}

// A pin does not keep the extent, so the copy counts only if the state has not changed. It goes
// through the file, as this process may not have mapped that part, and the bytes may be rewritten.
Result<bool> read_staged(const Segment& segment, Id id, std::span<std::byte> into) {
  for (;;) {
    const Found found{id, state_of(segment, id)};
    if (!found.state.has(BlockState::kStaged)) return false;
    const auto start = static_cast<off_t>(segment.keys[id].extent.start);
    alloc::crash_point();
    const ssize_t count = ::pread(segment.file.fd(), into.data(), into.size(), start);
    if (count < 0 && errno != EINTR) {
      const int error = errno;
      return os::system_error(error, "cannot read " + segment.file.name().path());
    }
    if (count == std::ssize(into) && unchanged(segment, found)) return true;
  }
}

}  // namespace spillway::store
