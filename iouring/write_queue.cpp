#include "iouring/write_queue.hpp"

#include <algorithm>

#include "iouring/format/page.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// From this size on, callers align their blocks in memory, so we align them in the file.
constexpr std::uint64_t kMinAlignedPayload = 64 * kKiB;
constexpr std::uint64_t kMaxPackedBlock = 16 * kMiB;
constexpr std::uint64_t kOwnFileGrowth = 16 * kMiB;
constexpr std::uint64_t kBytesPerSubmission = 4 * kMiB;

// Puts the payload that follows on a page boundary.
std::uint64_t first_frame_offset(std::string_view name) { return kPage - header_size(name); }

Status check_record_name(std::string_view name) {
  if (name.size() <= kMaxRecordName) return {};
  return {Code::kInvalidArgument, "a spilled block's name may have " +
                                      std::to_string(kMaxRecordName) + " bytes, not " +
                                      std::to_string(name.size())};
}

Status check_stream_frame(const WriteRequest& job) {
  if (has_own_file(job.location) && job.location.offset == first_frame_offset(job.name) &&
      *job.stream_frame < kMaxFrames && job.bytes.size() <= kFrameSize) {
    return {};
  }
  return {Code::kInvalidArgument, "frame " + std::to_string(*job.stream_frame) + " of " +
                                      format_size(job.bytes.size()) + " does not fit this stream"};
}

}  // namespace

void WriteQueue::write(WriteRequest& job) {
  job.status = check_record_name(job.name);
  if (job.stream_frame) {
    if (job.status) job.status = check_stream_frame(job);
    files_.pin(job.location);
  }
  job.ticket = reclaimer_.ticket();
  if (!job.status) return finish(&job);
  waiting_.push_back(&job);
}

Result<Location> WriteQueue::begin_stream(std::string_view name) {
  if (Status valid = check_record_name(name); !valid) return valid;
  // A stream cannot move, so it avoids a volume that is nearly full.
  std::vector<std::size_t> order = volumes_.in_order_of_preference();
  std::stable_partition(order.begin(), order.end(), [this](std::size_t directory) {
    return volumes_.room(directory, pool_.bytes_being_written()) >= kOwnFileGrowth;
  });
  Status failure;
  for (const std::size_t directory : order) {
    volumes_.take_turn(directory);
    Result<Location> stream = create_own_file(directory, name);
    if (stream) return stream;
    failure = stream.status();
    volumes_.set_aside(directory, failure);
  }
  return failure;
}

WriteQueue::Job* WriteQueue::take_next() {
  Job* job = waiting_.front();
  waiting_.pop_front();
  job->status = {};
  job->frames_started = 0;
  return job;
}

bool WriteQueue::dispatch() {
  const std::uint64_t enough = pool_.bytes_being_written() + kBytesPerSubmission;
  while (pool_.has_room(Device::Op::kWrite)) {
    if (pool_.bytes_being_written() >= enough) return true;
    if (current_ != nullptr) {
      start_frame();
    } else if (waiting_.empty() || !place_next()) {
      break;
    }
  }
  refused_shortfall_ = UINT64_MAX;
  return false;
}

void WriteQueue::refuse_for_lack_of_room() {
  if (shortfall_ != 0) refused_shortfall_ = std::exchange(shortfall_, 0);
}

bool WriteQueue::is_batched(const Job& job) {
  return !job.stream_frame && job.bytes.size() <= kFrameSize;
}

// The first place at or after `from` for a batched job's record.
std::uint64_t WriteQueue::record_offset(const Job& job, std::uint64_t from) {
  if (job.bytes.size() < kMinAlignedPayload) return from;
  const std::size_t header = header_size(job.name);
  return round_up(from + header, kPage) - header;
}

// At most: compression may save some.
std::uint64_t WriteQueue::space_needed(const Job& job) {
  const std::uint64_t overhead = is_batched(job) ? record_offset(job, 0) + header_size(job.name)
                                                 : frame_count(job.bytes.size()) * kPage;
  return round_up(overhead + job.bytes.size(), kPage);
}

std::vector<std::size_t> WriteQueue::candidates(const Job& job) const {
  std::vector<std::size_t> order = job.stream_frame
                                       ? std::vector{directories_.directory_of(job.location.file)}
                                       : volumes_.in_order_of_preference();
  for (const std::size_t failed : job.failed_in) std::erase(order, failed);
  return order;
}

bool WriteQueue::place_next() {
  Job& job = *waiting_.front();
  // What was released in answer to a shortfall is waited for, and earns a full disk another try.
  if (std::exchange(shortfall_, 0) != 0 && job.ticket != reclaimer_.ticket()) {
    job.ticket = reclaimer_.ticket();
    job.failed_in.clear();
  }
  if (job.met_full_disk && !reclaimer_.expedite(job.ticket)) return false;
  const std::uint64_t needed = space_needed(job);
  std::uint64_t most_room = 0;
  for (const std::size_t directory : candidates(job)) {
    const std::uint64_t room = volumes_.room(directory, pool_.bytes_being_written());
    if (room >= needed) {
      place_in(directory, room);
      return true;
    }
    most_room = std::max(most_room, room);
  }
  return await_room(needed, most_room);
}

// True if the oldest job is refused instead.
bool WriteQueue::await_room(std::uint64_t needed, std::uint64_t room) {
  const Job& job = *waiting_.front();
  // Writes in flight may be counted twice, or fail and leave their space.
  if (!reclaimer_.expedite(job.ticket) || pool_.bytes_being_written() > 0) return false;
  if (needed - room < refused_shortfall_) {
    shortfall_ = needed - room;
    return false;
  }
  const std::vector<std::size_t> order = candidates(job);
  Status reason = order.empty() ? job.status : volumes_.no_room(order.front(), needed);
  Job* refused = take_next();
  refused->status = std::move(reason);
  finish(refused);
  return true;
}

void WriteQueue::place_in(std::size_t directory, std::uint64_t room) {
  volumes_.take_turn(directory);
  Job* job = nullptr;
  if (is_batched(*waiting_.front())) {
    const Result<int> fd = borrow_pack(directory, space_needed(*waiting_.front()));
    if (fd) return start_batch(directory, *fd, room);
    job = take_next();
    job->status = fd.status();
  } else {
    job = take_next();
    job->status = place_frames(*job, directory);
  }
  if (job->status) {
    current_ = job;
  } else {
    end_attempt(job, directory);
  }
}

Result<int> WriteQueue::borrow_pack(std::size_t directory, std::uint64_t needed) {
  Pack& pack = packs_[directory];
  if (files_.has(pack.file) && pack.end + needed <= kPackSize) {
    if (Result<int> fd = files_.borrow(pack.file)) return fd;
  }
  const auto file = files_.create(directory);
  if (!file) return file.status();
  pack = {*file, 0};
  Result<int> fd = files_.borrow(*file);
  if (fd) files_.extend(*file, kPackSize, 0);
  return fd;
}

Result<Location> WriteQueue::create_own_file(std::size_t directory, std::string_view name) {
  const auto file = files_.create(directory);
  if (!file) return file.status();
  const Location location{*file, first_frame_offset(name), 0};
  files_.add_copy(location);
  return location;
}

// Finds the place of a job that is written a frame at a time.
Status WriteQueue::place_frames(Job& job, std::size_t directory) {
  if (job.stream_frame) return {};
  // The gaps behind compressed frames stay holes, which only a file of its own accounts for.
  if (compress_ || job.bytes.size() > kMaxPackedBlock) {
    const auto location = create_own_file(directory, job.name);
    if (location) job.location = *location;
    return location.status();
  }
  const std::uint64_t needed = space_needed(job);
  if (const Result<int> fd = borrow_pack(directory, needed); !fd) return fd.status();
  Pack& pack = packs_[directory];
  const std::uint64_t gaps = (frame_count(job.bytes.size()) - 1) * kPage;
  job.location = {pack.file, pack.end + first_frame_offset(job.name),
                  header_size(job.name) + job.bytes.size() + gaps};
  pack.end += needed;
  files_.add_copy(job.location);
  files_.give_back(pack.file);
  return {};
}

// Packs the oldest jobs, of which the first is known to fit, into one transfer.
void WriteQueue::start_batch(std::size_t directory, int fd, std::uint64_t room) {
  Pack& pack = packs_[directory];
  Transfer& transfer = pool_.prepare(Device::Op::kWrite, fd, pack.end);
  const std::uint64_t limit =
      std::min(kPackSize, pack.end + std::min(round_down(room, kPage), Transfer::kCapacity));
  const auto joins = [&](const Job& job) {
    return is_batched(job) &&
           std::count(job.failed_in.begin(), job.failed_in.end(), directory) == 0 &&
           record_offset(job, transfer.end()) + header_size(job.name) + job.bytes.size() <= limit;
  };
  std::vector<Job*> jobs;
  std::uint64_t raw_bytes = 0;  // Bounds the time spent compressing for one transfer.
  do {
    Job& job = *jobs.emplace_back(take_next());
    const RecordCodec::Encoded record = codec_.encode(job.name, 0, job.bytes, compress_);
    const std::uint64_t at =
        record.codec == Codec::kRaw ? record_offset(job, transfer.end()) : transfer.end();
    append(transfer, at, record);
    job.location = {pack.file, at, transfer.end() - at};
    files_.add_copy(job.location);
    raw_bytes += job.bytes.size();
  } while (raw_bytes < kFrameSize && !waiting_.empty() && joins(*waiting_.front()));
  pack.end += transfer.size();
  start(pack.file, std::move(jobs));
}

void WriteQueue::start_frame() {
  Job* const job = current_;
  const std::uint64_t index = job->frames_started++;
  if (job->frames_started == frame_count(job->bytes.size())) current_ = nullptr;
  const std::uint32_t file = job->location.file;
  const Result<int> fd = files_.borrow(file);
  if (!fd) {
    current_ = nullptr;
    job->status = fd.status();
    if (job->in_flight == 0) end_attempt(job, directories_.directory_of(file));
    return;
  }
  const std::uint64_t frame = job->stream_frame.value_or(index);
  const std::uint64_t at = job->location.offset + frame * kFrameStride;
  const auto rest = job->bytes.subspan(index * kFrameSize);
  const auto bytes = rest.first(std::min<std::size_t>(rest.size(), kFrameSize));
  Transfer& transfer = pool_.prepare(Device::Op::kWrite, *fd, round_down(at, kPage));
  append(transfer, at, codec_.encode(job->name, frame, bytes, compress_));
  if (has_own_file(job->location)) {
    files_.charge_frame(file, frame, transfer.size());
    files_.extend(file, transfer.begin() + transfer.size(),
                  job->stream_frame ? kOwnFileGrowth : space_needed(*job) - transfer.size());
  }
  start(file, {job});
}

void WriteQueue::append(Transfer& transfer, std::uint64_t at, const RecordCodec::Encoded& record) {
  transfer.copy_in(at, record.header);
  if (record.codec == Codec::kRaw) {
    transfer.lend(transfer.end(), record.payload);
  } else {
    transfer.copy_in(transfer.end(), record.payload);
  }
}

// Starts the prepared transfer, which has borrowed `file`.
void WriteQueue::start(std::uint32_t file, std::vector<Job*> jobs) {
  for (Job* job : jobs) {
    ++job->in_flight;
    ++job->tally->frames_started;
  }
  pool_.start(Device::Op::kWrite, [this, file, jobs = std::move(jobs)](const Transfer& ended) {
    files_.give_back(file);
    const std::size_t directory = directories_.directory_of(file);
    Status status;
    if (ended.error() != 0) {
      status = os::io_error(ended.error(), "cannot write spill file " + directories_.path_of(file),
                            kFullVolumeRemedy);
      if (packs_[directory].file == file) packs_[directory] = {};
    }
    for (Job* job : jobs) {
      ++job->tally->frames_ended;
      if (job->status) job->status = status;
      if (!status && job == current_) current_ = nullptr;
      if (--job->in_flight == 0 && job != current_) end_attempt(job, directory);
    }
  });
}

void WriteQueue::end_attempt(Job* job, std::size_t directory) {
  if (job->status) {
    volumes_.mark_working(directory);
    return finish(job);
  }
  if (job->status.code() == Code::kCorrupt) {
    job->status = {Code::kIo, job->status.message()};
    // One lost stream is no verdict on its directory.
    if (job->stream_frame) return finish(job);
  }
  if (!job->stream_frame) files_.release(std::exchange(job->location, {}));
  job->ticket = reclaimer_.ticket();
  // A full disk gets a second try, once the space that was released has been given back.
  if (job->status.code() != Code::kNoSpace || std::exchange(job->met_full_disk, true)) {
    volumes_.set_aside(directory, job->status);
    job->failed_in.push_back(directory);
  }
  if (job->status.code() != Code::kNoSpace && candidates(*job).empty()) return finish(job);
  waiting_.push_front(job);
}

void WriteQueue::finish(Job* job) {
  if (job->stream_frame) files_.unpin(job->location);
  job->finish();
}

}  // namespace spillway::iouring
