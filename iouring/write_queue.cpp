#include "iouring/write_queue.hpp"

#include <fcntl.h>

#include <algorithm>

#include "iouring/files/sparse_copy.hpp"
#include "iouring/placement.hpp"
#include "iouring/read/frames.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint64_t kStreamStart = 16 * kMiB;
constexpr std::uint64_t kBytesPerSubmission = 2 * kMiB;
constexpr int kMaxFilesLost = 3;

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

Status read_source(const SpillFile& file, const WriteRequest& job) {
  Status status = check_location(job.source, job.name, job.buffer.size());
  for (std::uint64_t frame = 0; status && frame < frame_count(job.buffer.size()); ++frame) {
    const FramePlace place = locate_frame(job.source, job.name, job.buffer.size(), frame);
    const auto into = job.buffer.subspan(frame * kFrameSize, place.raw_size);
    if (read_frame(file, place, into)) continue;
    // The page cache may have zeros from before the write.
    drop_from_cache(file, place.offset, place.end());
    status = read_frame(file, place, into);
  }
  return status;
}

// Starts all the reads at once, one for each run of neighbours.
void read_all_ahead(const SpillFile& file, std::span<WriteRequest* const> jobs) {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  for (const WriteRequest* job : jobs) {
    if (job->source.offset > round_up(end, kPage) + kPage)
      read_ahead(file, std::exchange(begin, job->source.offset), end);
    end = std::min(job->source.offset + job->source.length, kPackSize);
  }
  read_ahead(file, begin, end);
}

}  // namespace

void WriteQueue::write(WriteRequest& job) {
  job.status = check_write(job);
  if (job.status && job.source.file != 0) return unread_.push_back(&job);
  if (job.status && !job.begins_stream) return queue_of(job).push_back(&job);
  if (job.status && job.location.file == 0) {
    begin_stream(job);
  } else if (job.status) {
    job.status = move_stream(job);
  }
  finish(&job);
}

void WriteQueue::hurry(std::vector<WriteRequest*> jobs) {
  if (jobs.empty()) return;
  std::ranges::sort(jobs);
  for (Job* job : std::exchange(waiting_, {})) {
    job->repacks = std::ranges::binary_search(jobs, job);
    queue_of(*job).push_back(job);
  }
}

// They come in the order of the files.
void WriteQueue::read_sources() {
  for (auto first = unread_.begin(); first != unread_.end();) {
    const std::uint32_t id = (*first)->source.file;
    const auto is_elsewhere = [id](const Job* job) { return job->source.file != id; };
    const std::span jobs(first, std::find_if(first, unread_.end(), is_elsewhere));
    const Result<SpillFile> file = directories_.open_for_reading(id, false);
    if (file) read_all_ahead(*file, jobs);
    for (Job* job : jobs) {
      job->bytes = job->buffer;
      job->status = file ? read_source(*file, *job) : file.status();
      job->status ? queue_of(*job).push_back(job) : finish(job);
    }
    first += std::ssize(jobs);
  }
  unread_.clear();
}

// A copy that moves must not grow, whatever the setting is now.
bool WriteQueue::compresses(const Job& job) const {
  return job.source.file == 0 ? compress_
                              : job.source.length < header_size(job.name) + job.bytes.size();
}

// Says whether the room is now exact. Writes in flight may be counted twice, or fail and leave
// their space.
bool WriteQueue::drain() {
  if (files_.next_dead_file() || pool_.bytes_being_written() != 0) return false;
  volumes_.tend(0);
  volumes_.measure();
  return true;
}

WriteQueue::Job* WriteQueue::take(Job& oldest) {
  queue_of(oldest).pop_front();
  oldest.status = {};
  oldest.frames_started = 0;
  return &oldest;
}

bool WriteQueue::dispatch() {
  shortfall_ = 0;
  read_sources();
  const std::uint64_t enough = pool_.bytes_being_written() + kBytesPerSubmission;
  while (pool_.has_room()) {
    if (pool_.bytes_being_written() >= enough) return true;
    const std::deque<Job*>& queue = repacking_.empty() ? waiting_ : repacking_;
    if (current_ != nullptr) {
      start_frame();
    } else if (queue.empty() || !place(*queue.front())) {
      break;
    }
  }
  refused_shortfall_ = UINT64_MAX;
  return false;
}

std::vector<std::size_t> WriteQueue::candidates(const Job& job) const {
  std::vector<std::size_t> order = job.stream_frame
                                       ? std::vector{directories_.directory_of(job.location.file)}
                                       : volumes_.in_order_of_preference();
  for (const std::size_t failed : job.failed_in) std::erase(order, failed);
  return order;
}

bool WriteQueue::place(Job& job) {
  if ((job.met_full_disk || volumes_.owes_reserve()) && !drain()) return false;
  // Space that was given back in answer to a shortfall earns a full disk another try.
  if (job.removals_when_short.value_or(files_.removals()) != files_.removals()) {
    job.removals_when_short.reset();
    job.failed_in.clear();
  }
  if (try_to_place(job) == 0) return true;
  if (!drain()) return false;
  const std::uint64_t lacking = try_to_place(job);
  if (lacking == 0) return true;
  if (!job.repacks && lacking < refused_shortfall_) {
    shortfall_ = lacking;
    job.removals_when_short = files_.removals();
    return false;
  }
  const std::vector<std::size_t> order = candidates(job);
  Status reason = order.empty() ? job.status : volumes_.no_room(order.front(), space_needed(job));
  take(job)->status = std::move(reason);
  finish(&job);
  return true;
}

std::uint64_t WriteQueue::try_to_place(Job& job) {
  const std::uint64_t needed = space_needed(job);
  std::uint64_t most_room = 0;
  for (const std::size_t directory : candidates(job)) {
    const std::uint64_t room = job.repacks ? UINT64_MAX : volumes_.room(directory);
    most_room = std::max(most_room, room);
    if (room < needed) continue;
    if (Status placed = place_in(job, directory, room); !placed) {
      take(job)->status = std::move(placed);
      end_attempt(&job, directory);
    }
    return 0;
  }
  return needed - most_room;
}

// If it fails, the job is still in its queue.
Status WriteQueue::place_in(Job& job, std::size_t directory, std::uint64_t room) {
  const std::uint64_t needed = space_needed(job);
  if (job.stream_frame) {
    Result<OpenFile> file = maker_.open(job.location.file, (*job.stream_frame + 1) * kFrameStride);
    if (!file) return file.status();
    current_file_ = std::move(*file);
  } else if (is_batched(job)) {
    volumes_.rotate_past(directory);
    const Result<Packs::Pack*> held = packs_.hold(directory, job.repacks, needed);
    if (!held) return held.status();
    start_batch(job, directory, **held, room);
    files_.let_go((*held)->file.id);
    return {};
  } else if (Status made = create_own_file(job, directory, needed, current_file_); !made) {
    return made;
  }
  current_ = take(job);
  return {};
}

Status WriteQueue::create_own_file(Job& job, std::size_t directory, std::uint64_t size,
                                   OpenFile& made) {
  volumes_.rotate_past(directory);
  Result<OpenFile> file = maker_.create(directory, size);
  if (!file) return file.status();
  made = std::move(*file);
  files_.add_copy(job.location = {made.id, first_frame_offset(job.name), 0});
  files_.let_go(made.id);
  return {};
}

// Moving a stream is dear, so it avoids a volume that is nearly full.
void WriteQueue::begin_stream(Job& job) {
  std::vector<std::size_t> order = volumes_.in_order_of_preference();
  const auto roomy = std::ranges::find_if(order, [this](std::size_t directory) {
    return !volumes_.is_aside(directory) && volumes_.room(directory) >= kStreamStart;
  });
  if (roomy != order.end()) std::rotate(order.begin(), roomy, std::next(roomy));
  for (const std::size_t directory : order) {
    OpenFile file;
    job.status = create_own_file(job, directory, kStreamStart, file);
    if (job.status) return;
    volumes_.set_aside(directory, job.status);
  }
}

Status WriteQueue::move_stream(Job& job) {
  const Location old = std::exchange(job.location, {});
  const std::vector<std::size_t> order = volumes_.in_order_of_preference();
  const auto target = std::ranges::find_if(order, [&](std::size_t directory) {
    return directory != directories_.directory_of(old.file) && !volumes_.is_aside(directory) &&
           volumes_.room(directory) >= files_.size_of(old) + kFrameStride;
  });
  const std::optional<std::uint64_t> length = files_.written_length(old.file);
  if (!length || target == order.end())
    return {Code::kIo, "no other spill directory can take the stream"};
  const Result<os::Descriptor> source = directories_.open_file(old.file, O_RDONLY);
  if (!source) return source.status();
  OpenFile file;
  if (Status made = create_own_file(job, *target, *length, file); !made) return made;
  files_.charge_like(file.id, old.file);
  for (std::uint64_t offset = 0;; publish_()) {
    const Result<std::uint64_t> end = copy_stretch(source->get(), file.fd->get(), offset);
    if (!end) {
      files_.release(std::exchange(job.location, {}));
      return {end.code(), "cannot move " + directories_.path_of(old.file) + ": " + end.message()};
    }
    if (*end == 0) return {};
    offset = *end;
    events_.push_back({&job, Event::Kind::kFrameStarted});
    events_.push_back({&job, Event::Kind::kFrameEnded});
  }
}

// Packs the oldest jobs, of which the first is known to fit, into one transfer.
void WriteQueue::start_batch(Job& first, std::size_t directory, Packs::Pack& pack,
                             std::uint64_t room) {
  const std::deque<Job*>& queue = queue_of(first);
  Transfer& transfer = pool_.prepare(pack.file.fd->get(), pack.end);
  const std::uint64_t limit =
      std::min(packs_.size(), pack.end + std::min(round_down(room, kPage), Transfer::kCapacity));
  const auto joins = [&](const Job& job) {
    return is_batched(job) && std::ranges::count(job.failed_in, directory) == 0 &&
           record_offset(job, transfer.end()) + header_size(job.name) + job.bytes.size() <= limit;
  };
  std::vector<Job*> jobs;
  std::uint64_t raw_bytes = 0;  // Bounds the time spent compressing for one transfer.
  do {
    Job& job = *jobs.emplace_back(take(*queue.front()));
    const RecordCodec::Encoded record = codec_.encode(job.name, 0, job.bytes, compresses(job));
    const std::uint64_t at =
        record.codec == Codec::kRaw ? record_offset(job, transfer.end()) : transfer.end();
    append_record(transfer, at, record);
    job.location = {pack.file.id, at, transfer.end() - at};
    files_.add_copy(job.location);
    raw_bytes += job.bytes.size();
  } while (raw_bytes < kFrameSize && !queue.empty() && joins(*queue.front()));
  pack.end += transfer.size();
  start(pack.file, directory, std::move(jobs));
}

void WriteQueue::start_frame() {
  Job* const job = current_;
  const OpenFile file = current_file_;
  const std::uint64_t index = job->frames_started++;
  const std::uint64_t frame = job->stream_frame.value_or(index);
  const std::uint64_t at = job->location.offset + frame * kFrameStride;
  if (job->frames_started == frame_count(job->bytes.size())) drop_current();
  const auto rest = job->bytes.subspan(index * kFrameSize);
  const auto bytes = rest.first(std::min<std::size_t>(rest.size(), kFrameSize));
  Transfer& transfer = pool_.prepare(file.fd->get(), at);
  append_record(transfer, at, codec_.encode(job->name, frame, bytes, compresses(*job)));
  files_.charge_frame(file.id, frame, transfer.size());
  start(file, directories_.directory_of(file.id), {job});
}

std::uint64_t WriteQueue::uncharged_bytes() const {
  if (current_ == nullptr) return 0;
  return space_needed(*current_) - current_->frames_started * kFrameStride;
}

void WriteQueue::drop_current() {
  current_ = nullptr;
  current_file_ = {};
}

// Starts the prepared transfer.
void WriteQueue::start(const OpenFile& file, std::size_t directory, std::vector<Job*> jobs) {
  for (Job* job : jobs) {
    ++job->in_flight;
    events_.push_back({job, Event::Kind::kFrameStarted});
  }
  pool_.start([this, file, directory, jobs = std::move(jobs)](const Transfer& ended) {
    const Status status = outcome_of(ended, file.id);
    for (Job* job : jobs) {
      events_.push_back({job, Event::Kind::kFrameEnded});
      if (job->status && !status) job->status = status;
      if (!status && job == current_) drop_current();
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
  files_.note_written(file, ended.begin() + ended.size());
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
  if (job->stream_frame) files_.let_go(job->location.file);
  events_.push_back({job, Event::Kind::kDone});
}

}  // namespace spillway::iouring
