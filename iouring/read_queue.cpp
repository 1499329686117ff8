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

void ReadQueue::read(const Location& from, std::string_view name, std::uint64_t block_size,
                     std::uint64_t first_frame, std::span<std::byte> into, SpillStore::Done done) {
  Status status = check_frames(block_size, first_frame, into.size());
  if (status) status = check_location(from, name, block_size);
  auto job = std::make_shared<Job>(Job{from, std::string(name), block_size, first_frame, into,
                                       std::move(done), frame_count(into.size()), status});
  if (!status || (into.empty() && block_size > 0)) {
    finished_.push_back(std::move(job));
    return;
  }
  files_.pin(from);
  waiting_.push_back(std::move(job));
}

void ReadQueue::dispatch() {
  while (pool_.has_room(Device::Op::kRead)) {
    if (window_.empty()) fill_window();
    if (window_.empty()) return;
    start(take_neighbours());
  }
}

void ReadQueue::fill_window() {
  std::uint64_t bytes = 0;
  while (!waiting_.empty() && window_.size() < kWindowFrames && bytes < kWindowBytes) {
    Job& job = *waiting_.front();
    const FramePlace place = locate_frame(job.from, job.name, job.block_size, job.next_frame++);
    window_.push_back({waiting_.front(), place, job.unplanned.first(place.raw_size)});
    job.unplanned = job.unplanned.subspan(place.raw_size);
    bytes += place.raw_size;
    if (job.unplanned.empty()) waiting_.pop_front();
  }
  std::sort(window_.begin(), window_.end(), [](const Piece& a, const Piece& b) {
    return std::pair(a.job->from.file, a.place.offset) <
           std::pair(b.job->from.file, b.place.offset);
  });
}

std::vector<ReadQueue::Piece> ReadQueue::take_neighbours() {
  const std::uint32_t file = window_.front().job->from.file;
  const std::uint64_t limit = round_down(window_.front().place.offset, kPage) + Transfer::kCapacity;
  std::vector<Piece> pieces;
  const auto follows = [&](const Piece& next) {
    const std::uint64_t end = pieces.back().place.end();
    return next.job->from.file == file && next.place.offset >= end &&
           next.place.offset - end <= kMaxReadGap && next.place.end() <= limit;
  };
  do {
    pieces.push_back(std::move(window_.front()));
    window_.pop_front();
  } while (!window_.empty() && follows(window_.front()));
  return pieces;
}

void ReadQueue::start(std::vector<Piece> pieces) {
  const std::uint32_t file = pieces.front().job->from.file;
  const Result<int> fd = files_.borrow(file);
  if (!fd) {
    for (const Piece& piece : pieces) finish(piece, fd.status());
    return;
  }
  Transfer& transfer =
      pool_.prepare(Device::Op::kRead, *fd, round_down(pieces.front().place.offset, kPage));
  for (const Piece& piece : pieces) {
    transfer.expect(piece.place.payload_offset(), piece.into.first(piece.place.payload_room));
  }
  pool_.start(Device::Op::kRead, [this, file, pieces = std::move(pieces)](const Transfer& ended) {
    files_.give_back(file);
    for (const Piece& piece : pieces) finish(piece, receive(piece, ended));
  });
}

Status ReadQueue::receive(const Piece& piece, const Transfer& transfer) {
  const std::uint32_t file = piece.job->from.file;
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
  Job& job = *piece.job;
  if (job.status) job.status = status;
  if (--job.frames_left > 0) return;
  files_.unpin(job.from);
  finished_.push_back(piece.job);
}

void ReadQueue::run_callbacks() {
  for (const auto& job : std::exchange(finished_, {})) job->done(job->status);
}

}  // namespace spillway::iouring
