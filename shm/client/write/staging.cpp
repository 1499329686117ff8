#include "shm/client/write/staging.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "shm/client/session/failures.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/statistics/holders.hpp"
#include "shm/store/transactions/life.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::detail {
namespace {

using iouring::kFrameSize;

Status last_write_failure(const segment::Segment& segment) {
  const segment::DiskStatistics& disk = segment.control.statistics.disk;
  return from_the_disk({disk.last_write_code, segment::load_text(disk.last_error)});
}

Status await_write_of(SessionLock& lock, Id id) {
  return lock.await_job({store::Job::Kind::kWrite, id},
                        [&] { return !store::is_outgoing(lock.entry(id).condition); });
}

// One block is tried first, so that a disk that is still full refuses a put promptly.
Status retry_failed_blocks(SessionLock& lock) {
  const segment::Counter& errors = lock.control.statistics.disk.writes.errors;
  int waits_with_errors = 0;
  for (std::uint32_t most = 1; store::has_failed_blocks(lock.segment);
       most = store::Lock::kWorkPerLockHold) {
    const std::uint64_t errors_before = errors;
    const Id last = store::queue_staged(lock, lock.control.staging.failed, most);
    if (Status waited = await_write_of(lock, last); !waited) return waited;
    // Other workers may queue it again before we see it fail.
    waits_with_errors += errors != errors_before ? 1 : 0;
    if (lock.entry(last).copy() == store::Copy::kFailed || waits_with_errors > 2)
      return last_write_failure(lock.segment);
  }
  return {};
}

std::string describe_stagers(const store::Locked& locked) {
  constexpr std::size_t kMostNamed = 8;
  std::set<Id> slots;
  locked.control.staging.frames.for_each(locked.list_links(), [&](Id frame) {
    if (slots.size() < kMostNamed)
      slots.insert(locked.entry(store::frame_at(locked.segment, frame).draft).writer);
  });
  std::string text;
  for (const Id slot : slots) text += store::describe_worker(locked.segment, slot) + ", ";
  return text;
}

// Nothing is being written, so only other workers can free any.
Status await_other_stagers(SessionLock& lock, const std::function<bool()>& changed,
                           const Status& refusal) {
  std::string what = fmt::format(
      "room in the staging area, which {}or other writers and readers hold; continue or kill "
      "those that are stopped. It cannot grow: {}",
      describe_stagers(lock), refusal.message());
  lock.release();
  segment::Deadline deadline(lock.session.wait_limit());
  const Status waited = lock.session.await(lock.control.job_done, Wait::kDisk, deadline, changed,
                                           [&] { return what; });
  return waited ? lock.lock() : waited;
}

// Returns once `take` has found its room.
Status take_staging_room(SessionLock& lock, Id draft, const std::function<bool()>& take) {
  const segment::Staging& staging = lock.control.staging;
  Status refusal;
  while (!take()) {
    const auto changed = [&, seen = staging.departures.get()] {
      return staging.departures != seen;
    };
    Status status;
    if (store::has_failed_blocks(lock.segment)) {
      status = retry_failed_blocks(lock);
    } else if (refusal.ok() && store::staging_should_grow(lock)) {
      refusal = store::grow(lock, segment::Table::kStaging, lock.session.wait_limit());
      if (!lock.held()) status = refusal;
    } else if (staging.outgoing_bytes == 0) {
      status = await_other_stagers(lock, changed, refusal);
    } else {
      status = lock.await_job({store::Job::Kind::kWrite, draft}, changed);
    }
    if (!status) return status;
  }
  return {};
}

// Keeps a few of a draft's frames under way. The lock is held between its calls.
class FrameWriter {
 public:
  FrameWriter(SessionLock& lock, Id draft) : lock_(lock), draft_(draft) {}

  // If its directory fails, the stream moves to another, and these frames are written again.
  Status write_to_stream(std::uint32_t first, std::span<const std::byte> bytes) {
    for (std::size_t tried = 1;; ++tried) {
      Status status;
      for (std::size_t at = 0; status && at < bytes.size(); at += kFrameSize) {
        status = write(first + static_cast<std::uint32_t>(at / kFrameSize),
                       bytes.subspan(at, std::min(kFrameSize, bytes.size() - at)));
      }
      if (status) status = finish();
      if (!is_disks_verdict(status) || lock_.entry(draft_).disk_file == 0 ||
          tried >= lock_.segment.preamble.spill_directories().size()) {
        return status;
      }
      store::drop_frames(lock_, draft_);
      if (Status moved = write_alone(segment::Frame::kMove, {}); !moved)
        return is_disks_verdict(moved) ? status : moved;
    }
  }

  Status write_alone(std::uint32_t index, std::span<const std::byte> bytes) {
    Status status = write(index, bytes);
    return status ? finish() : status;
  }

 private:
  bool is_disks_verdict(const Status& status) const {
    return lock_.held() && (status.code() == Code::kIo || status.code() == Code::kNoSpace);
  }

  Status write(std::uint32_t index, std::span<const std::byte> bytes) {
    // One less than the staging area has at first, so that no writer takes it all.
    constexpr std::uint32_t kFramesAtOnce = 3;
    Status status = await_fewer_than(kFramesAtOnce);
    Id frame = kNil;
    if (status) {
      status = take_staging_room(lock_, draft_, [&] {
        return (frame = store::open_frame(lock_, draft_, index, bytes.size())) != kNil;
      });
    }
    if (!status) return status;
    lock_.release();
    std::copy_n(bytes.begin(), bytes.size(), store::payload_of(lock_.segment, frame).begin());
    alloc::crash_point();
    // A disk that keeps up never makes us wait, which is where the hook is otherwise asked.
    if (lock_.session.interrupted()) return segment::Deadline::interruption();
    status = lock_.lock();
    // The first frame gets the draft its file, so it goes alone until then.
    if (status) status = await_fewer_than(2, [&] { return lock_.entry(draft_).disk_file != 0; });
    if (status) store::request_copy(lock_, frame);
    return status;
  }

  Status finish() { return await_fewer_than(1); }

  Status await_fewer_than(
      std::uint32_t limit, const std::function<bool()>& unless = [] { return false; }) {
    for (;;) {
      if ((lock_.entry(draft_).notes & store::BlockEntry::kLostFrame) != 0)
        return last_write_failure(lock_.segment);
      const store::DraftFrames frames = store::frames_of(lock_, draft_);
      if (frames.count < limit || unless()) return {};
      Status waited = lock_.await_job({store::Job::Kind::kWrite, draft_}, [&] {
        return lock_.entry(frames.oldest).phase() == store::Phase::kFree ||
               store::frame_at(lock_.segment, frames.oldest).draft != draft_ || unless();
      });
      if (!waited) return waited;
    }
  }

  SessionLock& lock_;
  Id draft_;
};

// The seal comes next, and cannot be taken back.
Status last_chance_to_interrupt(const Session& session) {
  return segment::Deadline(session.wait_limit()).interrupted_now()
             ? segment::Deadline::interruption()
             : Status();
}

}  // namespace

Status stage_block(Session& session, Id draft, std::span<const std::byte> bytes) {
  const std::uint64_t waits = session.slot.waits;
  SessionLock lock(session);
  Status status = lock.lock();
  if (status) {
    status = take_staging_room(lock, draft,
                               [&] { return store::stage_draft(lock, draft, bytes.size()); });
  }
  if (!status) return status;
  lock.release();
  std::copy_n(bytes.begin(), bytes.size(), store::payload_of(session.segment, draft).begin());
  return session.slot.waits != waits ? last_chance_to_interrupt(session) : Status();
}

Status write_frames(Session& session, Id draft, std::uint64_t first_frame,
                    std::span<const std::byte> bytes, bool ends_block) {
  const bool whole = ends_block && first_frame == 0 && bytes.size() <= kFrameSize;
  if (whole || !bytes.empty()) {
    SessionLock lock(session);
    FrameWriter writer(lock, draft);
    Status status = lock.lock();
    if (status) {
      status = whole ? writer.write_alone(segment::Frame::kWholeBlock, bytes)
                     : writer.write_to_stream(static_cast<std::uint32_t>(first_frame), bytes);
    }
    if (!status) {
      // Or they go with the draft, or with its next try.
      if (!session.inherited() && (lock.held() || lock.try_acquire()))
        store::drop_frames(lock, draft);
      return status;
    }
  }
  return ends_block ? last_chance_to_interrupt(session) : Status();
}

Result<bool> await_staged_write(SessionLock& lock) {
  const segment::Staging& staging = lock.control.staging;
  if (staging.outgoing_bytes == 0) return false;
  store::queue_staged(lock, staging.deferred, store::Lock::kWorkPerLockHold);
  const Status waited =
      lock.await_job({store::Job::Kind::kWrite},
                     [&, seen = staging.departures.get()] { return staging.departures != seen; });
  return waited ? Result<bool>(true) : waited;
}

Status hurry_staged_block(SessionLock& lock, Id id) {
  if (lock.entry(id).copy() != store::Copy::kPresent) store::request_copy(lock, id);
  store::queue_staged(lock, lock.control.staging.deferred, store::Lock::kWorkPerLockHold);
  return await_write_of(lock, id);
}

}  // namespace spillway::detail
