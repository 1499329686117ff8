#include "iouring/write_queue.hpp"

#include <algorithm>

#include "iouring/placement.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint64_t kStreamStart = 16 * kMiB;
constexpr std::uint64_t kBytesPerSubmission = 2 * kMiB;
// Without it, a store that is full of waste could never shed any.
constexpr std::uint64_t kRepackingOverdraft = 64 * kKiB;
constexpr int kMaxFilesLost = 3;
constexpr SpillFiles::Access kWriting = SpillFiles::Access::kWrite;

Status check_write(const WriteRequest& job) {
  if (job.name.size() > kMaxRecordName) {
    return {Code::kInvalidArgument, "a spilled block's name may have " +
                                        std::to_string(kMaxRecordName) + " bytes, not " +
                                        std::to_string(job.name.size())};
  }
  if (!job.stream_frame ||
      (has_own_file(job.location) && job.location.offset == first_frame_offset(job.name) &&
       *job.stream_frame < kMaxFrames && job.bytes.size() <= kFrameSize)) {
    return {};
  }
  return {Code::kInvalidArgument, "frame " + std::to_string(*job.stream_frame) + " of " +
                                      format_size(job.bytes.size()) + " does not fit this stream"};
}

void append_record(Transfer& transfer, std::uint64_t at, const RecordCodec::Encoded& record) {
  transfer.copy_in(at, record.header);
  if (record.codec == Codec::kRaw) {
    transfer.lend(transfer.end(), record.payload);
  } else {
    transfer.copy_in(transfer.end(), record.payload);
  }
}

}  // namespace

void WriteQueue::write(WriteRequest& job) {
  job.status = check_write(job);
  if (job.stream_frame) files_.pin(job.location);
  if (!job.status) return finish(&job);
  if (job.begins_stream) return job.location.file == 0 ? begin_stream(job) : move_stream(job);
  mark(job);
  queue_of(job).push_back(&job);
}

void WriteQueue::mark(Job& job) const {
  const Volumes::Mark now = volumes_.mark();
  job.ticket = now.ticket;
  job.measurements = now.measurements;
}

// Writes in flight may be counted twice, or fail and leave their space.
bool WriteQueue::has_settled(const Job& job) {
  return pool_.bytes_being_written() == 0 && volumes_.has_settled({job.ticket, job.measurements});
}

WriteQueue::Job* WriteQueue::take(Job& oldest) {
  queue_of(oldest).pop_front();
  oldest.status = {};
  oldest.frames_started = 0;
  return &oldest;
}

bool WriteQueue::dispatch() {
  shortfall_ = 0;
  const std::uint64_t enough = pool_.bytes_being_written() + kBytesPerSubmission;
  for (bool moves = true; moves && pool_.has_room(TransferPool::Kind::kWrite);) {
    if (pool_.bytes_being_written() >= enough) return true;
    const std::deque<Job*>& queue = repacking_.empty() ? waiting_ : repacking_;
    moves = current_ != nullptr ? start_frame() : !queue.empty() && place(*queue.front());
  }
  refused_shortfall_ = UINT64_MAX;
  if (waiting_.empty() && repacking_.empty()) packs_.drop_needless_successors();
  return false;
}

void WriteQueue::refuse_for_lack_of_room() {
  if (shortfall_ != 0) refused_shortfall_ = std::exchange(shortfall_, 0);
}

std::vector<std::size_t> WriteQueue::candidates(const Job& job) const {
  std::vector<std::size_t> order = job.stream_frame
                                       ? std::vector{directories_.directory_of(job.location.file)}
                                       : volumes_.in_order_of_preference();
  for (const std::size_t failed : job.failed_in) std::erase(order, failed);
  return order;
}

bool WriteQueue::place(Job& job) {
  // What was released in answer to a shortfall is waited for, and earns a full disk another try.
  if (std::exchange(job.lacked_room, false) && job.ticket != volumes_.mark().ticket) {
    mark(job);
    job.failed_in.clear();
  }
  if (job.met_full_disk && !has_settled(job)) return false;
  const std::uint64_t needed = space_needed(job);
  std::uint64_t most_room = 0;
  for (const std::size_t directory : candidates(job)) {
    const std::uint64_t room = volumes_.room(directory, job.repacks ? kRepackingOverdraft : 0);
    if (room >= needed) return place_in(job, directory, room);
    most_room = std::max(most_room, room);
  }
  return await_room(job, needed, most_room);
}

bool WriteQueue::await_room(Job& job, std::uint64_t needed, std::uint64_t room) {
  if (!has_settled(job)) return false;
  if (!job.repacks && needed - room < refused_shortfall_) {
    shortfall_ = needed - room;
    job.lacked_room = true;
    return false;
  }
  const std::vector<std::size_t> order = candidates(job);
  Status reason = order.empty() ? job.status : volumes_.no_room(order.front(), needed);
  take(job)->status = std::move(reason);
  finish(&job);
  return true;
}

bool WriteQueue::place_in(Job& job, std::size_t directory, std::uint64_t room) {
  // The gaps behind compressed frames stay holes, which only a file of its own accounts for.
  const bool packed = is_batched(job) || (!compress_ && job.bytes.size() <= kMaxPackedBlock);
  if (packed && !job.stream_frame) return place_in_pack(job, directory, room);
  current_ = take(job);
  awaits_file_ = !job.stream_frame;
  if (awaits_file_) create_own_file(job, directory);
  return true;
}

bool WriteQueue::place_in_pack(Job& job, std::size_t directory, std::uint64_t room) {
  const std::uint64_t needed = space_needed(job);
  const Awaited<Packs::Borrowed> borrowed = packs_.borrow(directory, job.repacks, needed);
  if (!borrowed) return false;
  volumes_.take_turn(directory);
  if (!*borrowed) {
    take(job)->status = borrowed->status();
    end_attempt(&job, directory);
  } else if (is_batched(job)) {
    start_batch(job, directory, **borrowed, room);
  } else {
    Packs::Pack& pack = *(*borrowed)->pack;
    const std::uint64_t gaps = (frame_count(job.bytes.size()) - 1) * kPage;
    job.location = {pack.file, pack.end + first_frame_offset(job.name),
                    header_size(job.name) + job.bytes.size() + gaps};
    pack.end += needed;
    files_.add_copy(job.location);
    files_.give_back(pack.file, kWriting);
    current_ = take(job);
  }
  return true;
}

void WriteQueue::create_own_file(Job& job, std::size_t directory) {
  volumes_.take_turn(directory);
  const std::uint64_t size = job.begins_stream ? kStreamStart : space_needed(job);
  maker_.create(directory, size, [this, &job, directory](const Result<std::uint32_t>& file) {
    job.status = file.status();
    if (file) files_.add_copy(job.location = {*file, first_frame_offset(job.name), 0});
    if (!job.begins_stream) {
      awaits_file_ = false;
      if (file) return;
      current_ = nullptr;
      return end_attempt(&job, directory);
    }
    if (file) return finish(&job);
    volumes_.set_aside(directory, job.status);
    job.failed_in.push_back(directory);
    begin_stream(job);
  });
}

// Moving a stream is dear, so it avoids a volume that is nearly full.
void WriteQueue::begin_stream(Job& job) {
  const std::vector<std::size_t> order = candidates(job);
  if (order.empty()) return finish(&job);
  const auto roomy = std::ranges::find_if(order, [this](std::size_t directory) {
    return !volumes_.is_aside(directory) && volumes_.room(directory) >= kStreamStart;
  });
  create_own_file(job, roomy == order.end() ? order.front() : *roomy);
}

void WriteQueue::move_stream(Job& job) {
  const Location old = std::exchange(job.location, {});
  const bool usable = files_.has(old.file) && !files_.is_lost(old.file);
  const std::vector<std::size_t> order = volumes_.in_order_of_preference();
  const auto target = std::ranges::find_if(order, [&](std::size_t directory) {
    return usable && directory != directories_.directory_of(old.file) &&
           !volumes_.is_aside(directory) &&
           volumes_.room(directory) >= files_.charge_of(old.file) + kFrameStride;
  });
  if (target == order.end()) {
    job.status = {Code::kIo, "no other spill directory can take the stream"};
    return finish(&job);
  }
  files_.pin(old);
  const auto end = [this, &job, old](Status outcome) {
    files_.unpin(old);
    if (!outcome) files_.release(std::exchange(job.location, {}));
    job.status = std::move(outcome);
    finish(&job);
  };
  const auto progress = [&job] {
    ++job.tally->frames_started;
    ++job.tally->frames_ended;
  };
  maker_.create(*target, files_.length_of(old.file).sized,
                [this, &job, old, progress, end](const Result<std::uint32_t>& file) {
                  if (!file) return end(file.status());
                  files_.add_copy(job.location = {*file, old.offset, 0});
                  files_.charge_like(*file, old.file);
                  maker_.copy(old.file, *file, progress, end);
                });
}

// Packs the oldest jobs, of which the first is known to fit, into one transfer.
void WriteQueue::start_batch(Job& first, std::size_t directory, Packs::Borrowed into,
                             std::uint64_t room) {
  Packs::Pack& pack = *into.pack;
  const std::deque<Job*>& queue = queue_of(first);
  Transfer& transfer = pool_.prepare(TransferPool::Kind::kWrite, into.fd, pack.end);
  const std::uint64_t limit =
      std::min(kPackSize, pack.end + std::min(round_down(room, kPage), Transfer::kCapacity));
  const auto joins = [&](const Job& job) {
    return is_batched(job) && std::ranges::count(job.failed_in, directory) == 0 &&
           record_offset(job, transfer.end()) + header_size(job.name) + job.bytes.size() <= limit;
  };
  std::vector<Job*> jobs;
  std::uint64_t raw_bytes = 0;  // Bounds the time spent compressing for one transfer.
  do {
    Job& job = *jobs.emplace_back(take(*queue.front()));
    const RecordCodec::Encoded record = codec_.encode(job.name, 0, job.bytes, compress_);
    const std::uint64_t at =
        record.codec == Codec::kRaw ? record_offset(job, transfer.end()) : transfer.end();
    append_record(transfer, at, record);
    job.location = {pack.file, at, transfer.end() - at};
    files_.add_copy(job.location);
    raw_bytes += job.bytes.size();
  } while (raw_bytes < kFrameSize && !queue.empty() && joins(*queue.front()));
  pack.end += transfer.size();
  start(pack.file, directory, std::move(jobs));
}

bool WriteQueue::start_frame() {
  if (awaits_file_) return false;
  Job* const job = current_;
  const std::uint32_t file = job->location.file;
  const std::size_t directory = directories_.directory_of(file);
  const std::uint64_t index = job->frames_started;
  const std::uint64_t frame = job->stream_frame.value_or(index);
  const std::uint64_t at = job->location.offset + frame * kFrameStride;
  if (job->stream_frame && !maker_.make_way(file, (frame + 1) * kFrameStride)) return false;
  const Awaited<int> fd = files_.borrow(file, kWriting);
  if (!fd) return false;
  if (!*fd || ++job->frames_started == frame_count(job->bytes.size())) current_ = nullptr;
  if (!*fd) {
    job->status = fd->status();
    if (job->in_flight == 0) end_attempt(job, directory);
    return true;
  }
  const auto rest = job->bytes.subspan(index * kFrameSize);
  const auto bytes = rest.first(std::min<std::size_t>(rest.size(), kFrameSize));
  Transfer& transfer = pool_.prepare(TransferPool::Kind::kWrite, **fd, at);
  append_record(transfer, at, codec_.encode(job->name, frame, bytes, compress_));
  if (has_own_file(job->location)) files_.charge_frame(file, frame, transfer.size());
  start(file, directory, {job});
  return true;
}

// Starts the prepared transfer, which has borrowed `file`.
void WriteQueue::start(std::uint32_t file, std::size_t directory, std::vector<Job*> jobs) {
  for (Job* job : jobs) {
    ++job->in_flight;
    ++job->tally->frames_started;
  }
  pool_.start(TransferPool::Kind::kWrite,
              [this, file, directory, jobs = std::move(jobs)](const Transfer& ended) {
                files_.give_back(file, kWriting);
                const Status status = outcome_of(ended, file);
                for (Job* job : jobs) {
                  ++job->tally->frames_ended;
                  if (job->status && !status) job->status = status;
                  if (!status && job == current_) current_ = nullptr;
                  if (--job->in_flight == 0 && job != current_) end_attempt(job, directory);
                }
              });
}

Status WriteQueue::outcome_of(const Transfer& ended, std::uint32_t file) {
  if (files_.is_lost(file)) return directories_.missing(file);
  if (ended.error() != 0) {
    packs_.close(file);
    return os::io_error(ended.error(), "cannot write spill file " + directories_.path_of(file),
                        kFullVolumeRemedy);
  }
  std::uint64_t& written = files_.length_of(file).written;
  written = std::max(written, ended.begin() + ended.size());
  return {};
}

void WriteQueue::end_attempt(Job* job, std::size_t directory) {
  if (job->status) {
    volumes_.mark_working(directory);
    return finish(job);
  }
  // A lost file is no verdict on its directory, but it is the end of a stream.
  const bool lost = job->status.code() == Code::kCorrupt;
  if (lost) job->status = {Code::kIo, job->status.message()};
  if (lost && job->stream_frame) return finish(job);
  if (!job->stream_frame) files_.release(std::exchange(job->location, {}));
  mark(*job);
  // A full disk gets a second try, once the space that was released has been given back.
  const bool full = job->status.code() == Code::kNoSpace;
  const bool forgiven =
      lost ? ++job->files_lost <= kMaxFilesLost : full && !std::exchange(job->met_full_disk, true);
  if (!forgiven) {
    volumes_.set_aside(directory, job->status);
    job->failed_in.push_back(directory);
  }
  if (!full && candidates(*job).empty()) return finish(job);
  queue_of(*job).push_front(job);
}

void WriteQueue::finish(Job* job) {
  if (job->stream_frame) files_.unpin(job->location);
  job->finish();
}

}  // namespace spillway::iouring
