#include "shm/store/disk/disk_copies.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "iouring/read/file_socket.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/progress.hpp"
#include "shm/store/disk/read_batch.hpp"
#include "shm/store/statistics/disk_traffic.hpp"

namespace spillway::store {
namespace {

using iouring::kFrameSize;
using iouring::SharedFile;

// How far the disk is kept ahead of a reader within one block.
constexpr std::uint64_t kFramesAhead = 8;

// Taking the lock waits the change out, or undoes it if its maker has died.
Result<Location> await_location(const Segment& segment, segment::Tenure reader, Id id,
                                const segment::WaitLimit& wait_limit) {
  if (const std::optional<Location> location = location_of(segment, id)) return *location;
  Lock lock(segment, reader);
  const Status acquired = lock.acquire(wait_limit);
  if (const std::optional<Location> location = location_of(segment, id)) return *location;
  return acquired ? Result<Location>(disk_copy_of(lock.entry(id))) : acquired;
}

iouring::FileKey key_of(const Segment& segment, std::uint32_t file, bool direct) {
  const auto& id = segment.preamble.id_text;
  return {std::hash<std::string_view>()({id.data(), id.size()}),
          segment.control.statistics.coordinator_starts, file, direct};
}

Result<iouring::SpillFile> ask_coordinator(const Segment& segment, std::uint32_t file, bool direct,
                                           const Status& own_failure,
                                           const segment::WaitLimit& wait_limit) {
  const uid_t user = segment.file.name().user;
  const std::string socket = file_socket_path(user, segment.preamble);
  for (const segment::Deadline deadline(wait_limit);;) {
    // The coordinator's own reads have no time to wait, so it never asks itself.
    auto answer =
        wait_limit.timeout == Timeout::zero()
            ? std::nullopt
            : iouring::ask_for_file(socket, user, file, direct, segment::Deadline::kSlice);
    if (answer) return std::move(*answer);
    if (segment.stopped()) return segment::store_stopped(segment.file.name());
    if (deadline.interrupted()) return segment::Deadline::interruption();
    if (deadline.passed()) {
      return deadline.timed_out(ProgressWatch(segment, {Job::Kind::kOpening}).describe() +
                                " (this process " + own_failure.message() + ")");
    }
    segment.control.statistics.disk_access.socket_wanted = true;
    segment.preamble.doorbell.wake_all();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

class CopyReader {
 public:
  CopyReader(const Segment& segment, segment::Tenure reader, Id id,
             const segment::WaitLimit& wait_limit, ReadBatch* batch)
      : segment_(segment),
        reader_(reader),
        id_(id),
        name_(name_of(segment, id)),
        size_(segment.keys[id].extent.length()),
        wait_limit_(wait_limit),
        batch_(batch) {}

  Status read(std::uint64_t first_frame, std::span<std::byte> into) {
    const std::uint64_t end = first_frame + iouring::frame_count(into.size());
    for (std::uint64_t frame = first_frame; frame < end; ++frame) {
      if (frame != first_frame) {
        note_progress_of(segment_, id_);
        if (segment::Deadline(wait_limit_).interrupted()) return segment::Deadline::interruption();
      }
      const std::span rest = into.subspan((frame - first_frame) * kFrameSize);
      if (Status read = read_frame(frame, rest.first(std::min(rest.size(), kFrameSize))); !read)
        return read;
    }
    return {};
  }

  const std::string& name() const { return name_; }
  const Location& location() const { return location_; }

 private:
  bool is_direct() const { return segment_.control.statistics.disk_access.reads_are_direct != 0; }

  // A failure counts once it has come twice at one location, the second time from the device.
  Status read_frame(std::uint64_t frame, std::span<std::byte> into) {
    for (Location failed_at;; failed_at = location_) {
      if (!file_) {
        const Result<Location> now = await_location(segment_, reader_, id_, wait_limit_);
        if (!now) return now.status();
        location_ = *now;
        ahead_until_ = frame + 1;
      }
      if (location_.file == 0) return {Code::kIo, "it has lost its disk copy meanwhile; try again"};
      Status read = try_frame(frame, into);
      if (read.code() != Code::kCorrupt || failed_at == location_) return read;
      iouring::forget_open(key_of(segment_, location_.file, is_direct()));
      file_.reset();
    }
  }

  Status try_frame(std::uint64_t frame, std::span<std::byte> into) {
    if (Status valid = iouring::check_location(location_, name_, size_); !valid) return valid;
    const auto place = [&](std::uint64_t index) {
      return iouring::locate_frame(location_, name_, size_, index);
    };
    if (batch_ != nullptr && batch_->read_frame(id_, location_, place(frame), into)) return {};
    if (!file_) {
      Result<SharedFile> opened = open_file(segment_, location_.file, is_direct(), wait_limit_);
      if (!opened) return opened.status();
      file_ = std::move(*opened);
    }
    const std::uint64_t until = std::min(frame + kFramesAhead, iouring::frame_count(size_));
    if (ahead_until_ < until) {
      // Reading ahead looks up every page, which costs a sixth as much as copying them.
      if (!iouring::can_read_at_once(*file_, place(until - 1).payload_offset()))
        iouring::read_ahead(*file_, place(ahead_until_).offset, place(until - 1).end());
      ahead_until_ = until;
    }
    Status read = iouring::read_frame(*file_, place(frame), into);
    if (read.code() == Code::kCorrupt)
      iouring::drop_from_cache(*file_, place(frame).offset, place(frame).end());
    return read;
  }

  const Segment& segment_;
  const segment::Tenure reader_;
  const Id id_;
  const std::string name_;
  const std::uint64_t size_;
  const segment::WaitLimit& wait_limit_;
  ReadBatch* batch_;
  Location location_;
  SharedFile file_;
  std::uint64_t ahead_until_ = 0;
};

void count_failure(const Segment& segment, const Status& failure) {
  segment.control.statistics.disk.reads.errors.add_among_other_writers();
  note_disk_error(segment, failure);
}

}  // namespace

Status read_copy(const Segment& segment, segment::Tenure reader, Id id, std::uint64_t first_frame,
                 std::span<std::byte> into, const segment::WaitLimit& wait_limit, Location& tried,
                 ReadBatch* batch, BlockRead* stream) {
  const segment::Clock::time_point started = segment::Clock::now();
  CopyReader copy(segment, reader, id, wait_limit, batch);
  alloc::crash_point();
  Status read = copy.read(first_frame, into);
  alloc::crash_point();
  tried = copy.location();
  BlockRead whole(segment, reader.slot);
  if (read) (stream != nullptr ? *stream : whole).count(into.size(), started);
  whole.finish();
  if (read.code() != Code::kIo) return read;
  count_failure(segment, read);
  return {Code::kIo, "cannot read block " + quote_name(copy.name()) + ": " + read.message()};
}

Status lose_if_still_at(Locked& locked, Id id, const Location& damaged, const Status& cause) {
  count_failure(locked.segment, cause);
  const std::string action = "cannot read block " + quote_name(name_of(locked.segment, id));
  const BlockEntry& entry = locked.entry(id);
  if (disk_copy_of(entry) != damaged) return {Code::kIo, action + ": " + cause.message()};
  if (!try_latch_row(locked, id)) return {Code::kCorrupt, action + ": " + cause.message()};
  if (entry.phase() == Phase::kSealed) lose_block(locked, id);
  return {Code::kCorrupt,
          action + ", which is now removed so that it can be computed again: " + cause.message()};
}

std::optional<Location> location_of(const Segment& segment, Id id) {
  const Found found{id, state_of(segment, id)};
  const Location location = disk_copy_of(segment.entries[id]);
  if (found.state.has(BlockState::kWithdrawn) || !unchanged(segment, found)) return std::nullopt;
  return location;
}

Result<SharedFile> open_file(const Segment& segment, std::uint32_t id, bool direct,
                             const segment::WaitLimit& wait_limit) {
  const iouring::FileKey key = key_of(segment, id, direct);
  if (SharedFile file = iouring::find_open(key)) return file;
  Result<iouring::SpillFile> file =
      iouring::open_spill_file(spill_directories_of(segment), id, direct);
  if (file.code() == Code::kIo)
    file = ask_coordinator(segment, id, direct, file.status(), wait_limit);
  if (!file) return file.status();
  return iouring::keep_open(key, std::move(*file));
}

iouring::SpillDirectories spill_directories_of(const Segment& segment) {
  iouring::SpillDirectories directories{segment.preamble.spill_directories(),
                                        segment.shape.spill_sub_directories, std::nullopt};
  const segment::DiskAccess& access = segment.control.statistics.disk_access;
  if (segment.shape.persistent != 0) directories.first_is = {access.data_device, access.data_inode};
  return directories;
}

std::string file_socket_path(uid_t user, const segment::Preamble& preamble) {
  return fmt::format("{}/spillway.{}.{}~files", segment::kShmDirectory, user, preamble.id());
}

}  // namespace spillway::store
