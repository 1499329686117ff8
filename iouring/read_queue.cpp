#include "iouring/read_queue.hpp"

#include <algorithm>

#include "iouring/format/page.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Sorting no more than this bounds how far a read can fall behind later ones.
constexpr std::size_t kWindowFrames = 1024;
constexpr std::uint64_t kWindowBytes = 32 * kMiB;
// Reading through a gap this small is cheaper than another request.
constexpr std::uint64_t kMaxReadGap = 16 * kKiB;
constexpr int kFilesOpenedAhead = 8;
// The kernel holds a submission back from the disk until it has prepared all of it.
constexpr int kTransfersPerDispatch = 8;
constexpr SpillFiles::Access kReading = SpillFiles::Access::kRead;

using Kind = TransferPool::Kind;

bool is_small(const FramePlace& first, const FramePlace& last) {
  return last.end() <= round_down(first.offset, kPage) + Transfer::kSmallCapacity;
}

Status check_frames(std::uint64_t block_size, std::uint64_t first_frame, std::uint64_t size) {
  if (first_frame < frame_count(block_size)) {
    const std::uint64_t rest = block_size - first_frame * kFrameSize;
    if (size == rest || (size < rest && size % kFrameSize == 0)) return {};
  }
  return {Code::kInvalidArgument, std::to_string(size) + " bytes from frame " +
                                      std::to_string(first_frame) + " are not whole frames of a " +
                                      std::to_string(block_size) + "-byte block"};
}

}  // namespace

void ReadQueue::read(ReadRequest& job) {
  job.status = check_frames(job.block_size, job.first_frame, job.into.size());
  if (job.status) job.status = check_location(job.location, job.name, job.block_size);
  if (!job.status || (job.into.empty() && job.block_size > 0)) return job.finish();
  job.frames_left = frame_count(job.into.size());
  files_.pin(job.location);
  waiting_.push_back(&job);
}

bool ReadQueue::dispatch() {
  for (int started = 0; started < kTransfersPerDispatch; ++started) {
    if (window_.empty()) fill_window();
    if (window_.empty() || !start_next()) return false;
  }
  return true;
}

bool ReadQueue::start_next() {
  if (!pool_.has_room(Kind::kRead) && !pool_.has_room(Kind::kSmallRead)) return false;
  const auto end = end_of_neighbours();
  const bool small =
      pool_.has_room(Kind::kSmallRead) && is_small(window_.front().place, std::prev(end)->place);
  const Kind kind = small ? Kind::kSmallRead : Kind::kRead;
  if (!pool_.has_room(kind)) return false;
  const Awaited<int> fd = files_.borrow(window_.front().job->location.file, kReading);
  if (!fd) {
    open_next_files();
    return false;
  }
  std::vector<Piece> pieces(window_.cbegin(), end);
  window_.erase(window_.cbegin(), end);
  for (const Piece& piece : pieces) ++piece.job->tally->frames_started;
  if (*fd) {
    start(std::move(pieces), kind, **fd);
  } else {
    for (const Piece& piece : pieces) finish(piece, fd->status());
  }
  return true;
}

void ReadQueue::open_next_files() {
  std::uint32_t last = window_.front().job->location.file;
  int files = 0;
  for (const Piece& piece : window_) {
    if (std::exchange(last, piece.job->location.file) == piece.job->location.file) continue;
    if (++files > kFilesOpenedAhead) return;
    if (files_.has(last)) files_.open_soon(last);
  }
}

void ReadQueue::fill_window() {
  std::uint64_t bytes = 0;
  while (!waiting_.empty() && window_.size() < kWindowFrames && bytes < kWindowBytes) {
    ReadRequest& job = *waiting_.front();
    const std::uint64_t index = job.frames_planned++;
    const FramePlace place =
        locate_frame(job.location, job.name, job.block_size, job.first_frame + index);
    window_.push_back({&job, place, job.into.subspan(index * kFrameSize, place.raw_size)});
    bytes += place.raw_size;
    if (job.frames_planned == frame_count(job.into.size())) waiting_.pop_front();
  }
  std::sort(window_.begin(), window_.end(), [](const Piece& a, const Piece& b) {
    return std::pair(a.job->location.file, a.place.offset) <
           std::pair(b.job->location.file, b.place.offset);
  });
}

std::deque<ReadQueue::Piece>::const_iterator ReadQueue::end_of_neighbours() const {
  const std::uint32_t file = window_.front().job->location.file;
  const std::uint64_t limit = round_down(window_.front().place.offset, kPage) + Transfer::kCapacity;
  const auto last = std::ranges::adjacent_find(window_, [&](const Piece& one, const Piece& next) {
    const std::uint64_t end = one.place.end();
    return next.job->location.file != file || next.place.offset < end ||
           next.place.offset - end > kMaxReadGap || next.place.end() > limit;
  });
  return last == window_.end() ? last : std::next(last);
}

void ReadQueue::start(std::vector<Piece> pieces, Kind kind, int fd) {
  const std::uint32_t file = pieces.front().job->location.file;
  Transfer& transfer = pool_.prepare(kind, fd, pieces.front().place.offset);
  for (const Piece& piece : pieces) {
    transfer.expect(piece.place.payload_offset(), piece.into.first(piece.place.payload_room));
  }
  pool_.start(kind, [this, file, pieces = std::move(pieces)](const Transfer& ended) {
    files_.give_back(file, kReading);
    for (const Piece& piece : pieces) finish(piece, receive(piece, ended));
  });
}

Status ReadQueue::receive(const Piece& piece, const Transfer& transfer) {
  const std::uint32_t file = piece.job->location.file;
  if (transfer.error() != 0) {
    return os::system_error(Code::kIo, transfer.error(),
                            "cannot read spill file " + directories_.path_of(file),
                            "check the disk and try again");
  }
  const FramePlace& place = piece.place;
  const std::size_t available =
      transfer.deliver(place.payload_offset(), piece.into.first(place.payload_room));
  const auto header = transfer.received(place.offset, header_size(place.name));
  const Status decoded = codec_.decode(place, header, piece.into, available);
  return decoded ? Status() : damaged_copy(directories_.path_of(file), place, decoded);
}

void ReadQueue::finish(const Piece& piece, const Status& status) {
  ReadRequest& job = *piece.job;
  ++job.tally->frames_ended;
  if (job.status) job.status = status;
  if (--job.frames_left > 0) return;
  files_.unpin(job.location);
  job.finish();
}

}  // namespace spillway::iouring
