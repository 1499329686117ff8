#include "shm/client/write/disk_writer.hpp"

#include <fmt/format.h>

#include <thread>

#include "shm/client/session/failures.hpp"
#include "shm/client/write/staging.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/eviction/disk_eviction.hpp"
#include "shm/store/placement/memory.hpp"

namespace spillway::detail {
namespace {

using iouring::kFrameSize;

// A block that only lacks room in its pool need not wait for the disk, if it is small enough.
Status write_to_the_end(NameClaim& claim, std::uint64_t first_frame,
                        std::span<const std::byte> bytes) {
  if (first_frame == 0 && bytes.size() <= kFrameSize && traits(claim.level()).memory &&
      claim.session.segment.shape.read_only == 0) {
    // A disk that has no space for the blocks before it may still have some for this one.
    if (Status staged = stage_block(claim.session, claim.id(), bytes);
        staged.code() != Code::kNoSpace) {
      return staged;
    }
  }
  return write_frames(claim.session, claim.id(), first_frame, bytes, true);
}

}  // namespace

Status require_disk_for(const NameClaim& claim, std::uint64_t size) {
  const segment::Segment& segment = claim.session.segment;
  const segment::DiskStatistics& disk = segment.control.statistics.disk;
  // The coordinator sees the whole of a block of one frame.
  if (size <= kFrameSize || !store::evicts_when_full(segment)) return {};
  const std::uint64_t needed =
      alloc::round_up(size, alloc::kPageSize) + ((size - 1) / kFrameSize + 1) * alloc::kPageSize;
  // An idle coordinator's figure for the volumes may be old.
  for (int looks = 0; disk.given_limit == 0 && needed > disk.limit_bytes && looks < 15; ++looks) {
    segment.preamble.doorbell.notify();
    std::this_thread::sleep_for(segment::Deadline::kSlice / 5);
  }
  if (needed <= disk.limit_bytes) return {};
  return from_the_disk(
      {Code::kNoSpace,
       fmt::format("block {} needs {} of disk, and with every other block evicted there would "
                   "be {}; {}",
                   store::quote_name(store::name_of(segment, claim.id())), format_size(needed),
                   format_size(disk.limit_bytes),
                   disk.given_limit != 0 ? "raise --spill-limit"
                                         : "free space on the volume, or add a --spill-dir")});
}

// A frame of a failed try may yet land in its file, so the next try gets another.
Status discard_earlier_try(NameClaim& claim) {
  if (!std::exchange(claim.has_been_to_disk, true)) return {};
  SessionLock lock(claim.session);
  if (Status status = lock.lock(); !status) return status;
  return store::discard_draft_copy(lock, claim.id(), claim.session.wait_limit());
}

// A file cannot change directory, so when its directory is set aside the block starts again.
Status write_block_to_disk(NameClaim& claim, std::span<const std::byte> source) {
  const segment::Segment& segment = claim.session.segment;
  const segment::Counter& set_aside = segment.control.statistics.disk.failed_directories;
  if (Status fits = require_disk_for(claim, source.size()); !fits) return fits;
  for (;;) {
    if (Status discarded = discard_earlier_try(claim); !discarded) return discarded;
    const std::uint64_t before = set_aside;
    Status written = write_to_the_end(claim, 0, source);
    const bool disk_failed = written.code() == Code::kIo || written.code() == Code::kNoSpace;
    if (!disk_failed || set_aside <= before ||
        set_aside >= segment.preamble.spill_directories().size()) {
      return written;
    }
  }
}

Status DiskWriter::take_over(std::span<const std::byte> unrolled) {
  if (Status discarded = discard_earlier_try(claim_); !discarded) return discarded;
  if (Status written = write(unrolled); !written) return written;
  SessionLock lock(claim_.session);
  if (Status status = lock.lock(); !status) return status;
  store::give_up_memory(lock, claim_.id());
  return {};
}

Status DiskWriter::append(std::span<const std::byte> source) {
  if (finished_) {
    return {Code::kInvalidArgument,
            "this stream was ended by a seal that failed; seal it again, or make a new one"};
  }
  Status written = write(source);
  if (!written) claim_.abort();
  return written;
}

Status DiskWriter::write(std::span<const std::byte> source) {
  if (Status fits = require_disk_for(claim_, size_ + source.size()); !fits) return fits;
  while (!source.empty()) {
    // Whole frames go straight from the caller's memory.
    std::span<const std::byte> frames =
        source.first(tail_.empty() ? alloc::round_down(source.size(), kFrameSize) : 0);
    std::size_t taken = frames.size();
    if (taken == 0) {
      taken = std::min(source.size(), kFrameSize - tail_.size());
      tail_.reserve(kFrameSize);
      tail_.insert(tail_.end(), source.data(), source.data() + taken);
      if (tail_.size() == kFrameSize) frames = tail_;
    }
    Status written = write_frames(claim_.session, claim_.id(), size_ / kFrameSize, frames, false);
    if (!written) return written;
    if (tail_.size() == kFrameSize) tail_.clear();
    size_ += taken;
    source = source.subspan(taken);
  }
  return {};
}

Status DiskWriter::finish() {
  if (finished_) return {};
  Status written = write_to_the_end(claim_, size_ / kFrameSize, tail_);
  finished_ = written.ok();
  if (!written) claim_.abort();
  return written;
}

Status DiskWriter::seal() {
  if (Status finished = finish(); !finished) return finished;
  return claim_.seal(size_);
}

Result<View> DiskWriter::seal_to_view() {
  if (Status allowed = claim_.allow_private_memory(size_); !allowed) return allowed;
  if (Status finished = finish(); !finished) return finished;
  return claim_.seal_to_view(size_);
}

}  // namespace spillway::detail
