#include "shm/coordinator/disk/disk_service.hpp"

#include "iouring/format/record.hpp"
#include "shm/segment/layout/words.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {
namespace {

// A batch is closed once it has this much, which is about one transfer.
constexpr std::uint64_t kBatchBytes = iouring::kFrameSize;
constexpr std::size_t kMaxDiscardsPerPass = 16384;
// How long a staged block waits for others to share its write.
constexpr std::chrono::milliseconds kLongestDeferral{20};

// Not through the mapping by which blocks are moved. A move may overtake the writer's thread, whose
// copy is then thrown away.
std::span<const std::byte> bytes_to_write(const segment::Segment& segment, store::Id id) {
  const alloc::Extent& extent = segment.keys[id].extent;
  if (extent.start - segment.layout.pools.offset >= segment.layout.pools.size)
    return store::payload_of(segment, id);
  return {segment.read_only(extent.start), extent.length()};
}

}  // namespace

DiskService::DiskService(const segment::Segment& segment, std::unique_ptr<iouring::SpillStore> disk)
    : segment_(segment),
      writes_(segment),
      repacker_(segment, *disk, given_up_, unwanted_),
      latest_batch_(segment.rows(segment::Table::kBlocks)),
      earlier_submissions_(segment.control.statistics.disk.write_submissions),
      last_stats_(disk->stats()),
      disk_(std::move(disk)) {
  given_up_.reserve(kMaxDiscardsPerPass);
  segment::store_text(segment.control.statistics.disk.backend, last_stats_.backend);
  publish_statistics(last_stats_);
}

Status DiskService::exchange(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  segment::Control& control = lock.control;
  budget_.begin_pass();
  Status status = record_results(lock, wait_limit);
  if (status) status = repacker_.exchange(lock, wait_limit);
  if (status && lost_files_seen_ != last_stats_.lost_files)
    status = replace_lost_copies(lock, wait_limit);
  while (status && !control.discard_queue.empty() && given_up_.size() < kMaxDiscardsPerPass) {
    const std::uint32_t name_hash = segment_.keys[control.discard_queue.first].hash;
    given_up_.push_back({*store::take_discard(lock), name_hash});
    status = lock.pace(wait_limit);
  }
  has_more_ = given_up_.size() >= kMaxDiscardsPerPass;
  if (status) status = queue_deferred(lock, wait_limit);
  segment::Counter& pending_writes = control.statistics.disk.pending_writes;
  while (status && writes_.has_room() && next_write_may_start()) {
    // Counted before the queue empties, so that a report never shows a lull that is not there.
    pending_writes.add();
    status = lock.pace(wait_limit, take_writes(lock));
  }
  pending_writes.set(writes_.jobs_under_way());
  return status;
}

bool DiskService::has_results() const {
  return has_more_ || store::has_batch_to_write(segment_) || !unwanted_.empty() ||
         writes_.has_results() || repacker_.has_more() || budget_.has_room_for_waiting() ||
         lost_files_seen_ != last_stats_.lost_files;
}

std::optional<segment::Clock::time_point> DiskService::due() const {
  const auto repacking = repacker_.due();
  return repacking && (!deferral_ends_ || *repacking < *deferral_ends_) ? repacking
                                                                        : deferral_ends_;
}

Status DiskService::queue_deferred(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  const segment::Staging& staging = lock.control.staging;
  const auto now = segment::Clock::now();
  if (store::has_batch_to_write(segment_) || (deferral_ends_ && now >= *deferral_ends_)) {
    // Not those that come meanwhile, or a busy writer would keep us here.
    for (auto left = static_cast<std::int64_t>(staging.deferred_bytes.get());
         left >= 0 && !staging.deferred.empty();) {
      const store::Id id = store::queue_staged(lock, staging.deferred, 1);
      left -= static_cast<std::int64_t>(segment_.keys[id].extent.size());
      if (Status paced = lock.pace(wait_limit); !paced) return paced;
    }
    deferral_ends_.reset();
  }
  if (staging.deferred.empty()) {
    deferral_ends_.reset();
  } else if (!deferral_ends_) {
    deferral_ends_ = now + kLongestDeferral;
  }
  return {};
}

void DiskService::refuse_for_lack_of_room(bool at_rest) {
  if (shortfall() == 0) return;
  if (!at_rest || !repacker_.try_last_resort()) disk_->refuse_for_lack_of_room();
  drive();
}

void DiskService::drive() {
  for (const auto& [copy, name_hash] : given_up_) give_up_(copy, name_hash);
  given_up_.clear();
  for (const iouring::Location& copy : unwanted_) disk_->release(copy);
  unwanted_.clear();
  repacker_.submit();
  writes_.submit(*disk_);
  kept_batch_ = nullptr;
  disk_->poll();

  // A wake-up alone is no progress, nor is the other pipeline's, or workers would wait for a
  // stalled or frozen disk for ever.
  const iouring::SpillStats now = disk_->stats();
  const std::uint64_t writes = now.ended_writes - last_stats_.ended_writes;
  const bool writes_moved = writes != 0 || now.used_bytes < last_stats_.used_bytes;
  writes_.collect(writes_moved);
  if (writes_moved && budget_.waiting_bytes() != 0) segment_.control.progress.oldest_write.add();
  last_stats_ = now;
  publish_statistics(now);
}

Status DiskService::record_results(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  for (WriteBatch& batch : writes_.batches()) {
    if (batch.state != WriteBatch::State::kHasResults) continue;
    for (WriteBatch::Job& job : batch.jobs) {
      if (job.state != WriteBatch::Job::State::kEnded) continue;
      record(lock, batch, job);
      job.state = WriteBatch::Job::State::kRecorded;
    }
    writes_.mark_recorded(batch);
    if (Status paced = lock.pace(wait_limit, static_cast<std::uint32_t>(batch.jobs.size())); !paced)
      return paced;
  }
  return {};
}

void DiskService::record(store::Locked& locked, const WriteBatch& batch, WriteBatch::Job& job) {
  // Or the block would give up its memory for a copy that is gone.
  const bool is_in_vain = job.request.status && !job.request.stream_frame &&
                          !job.request.begins_stream && is_lost(job.request.location.file);
  if (is_in_vain) {
    unwanted_.push_back(job.request.location);
    job.request.status = {Code::kIo, "a spill file was lost while it was being written"};
  }
  if (job.is_kept) return kept_written_(locked, job.block, job.request);
  const auto copy = job.request.status ? std::optional(job.request.location) : std::nullopt;
  const store::Condition condition = locked.entry(job.block).condition;
  if (latest_batch_[job.block] != batch.index || condition.copy != store::Copy::kWriting) {
    // A stream's file goes with its draft.
    if (copy && !job.request.stream_frame) unwanted_.push_back(*copy);
  } else if (copy && job.moves_stream) {
    const store::Id draft = store::frame_at(segment_, job.block).draft;
    unwanted_.push_back(store::disk_copy_of(locked.entry(draft)));
    store::finish_frame(locked, job.block, copy);
  } else if (is_in_vain) {
    store::repeat_write(locked, job.block);
  } else if (copy && job.request.begins_stream) {
    store::enter_stream_file(locked, job.block, *copy);
  } else if (condition.phase == store::Phase::kFrame) {
    store::finish_frame(locked, job.block, copy);
  } else {
    store::finish_write(locked, job.block, copy);
    if (copy) written_(segment_.keys[job.block].hash);
  }
}

bool DiskService::is_lost(std::uint32_t file) const {
  return last_stats_.lost_files != 0 && disk_->is_lost(file);
}

// Otherwise it would one day be evicted without a write.
void DiskService::replace_copy_if_lost(store::Locked& locked, store::Id id) {
  const store::BlockEntry& entry = locked.entry(id);
  if (!store::is_cached(entry.condition) || entry.copy() != store::Copy::kPresent ||
      !is_lost(entry.disk_file)) {
    return;
  }
  given_up_.push_back({store::disk_copy_of(entry), segment_.keys[id].hash});
  store::lose_copy(locked, id);
}

Status DiskService::replace_lost_copies(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  for (store::Id id = segment::kFirstBlockRow; id <= lock.control.blocks.high_water; ++id) {
    const bool is_in_lost_file =
        lock.entry(id).copy() == store::Copy::kPresent && is_lost(lock.entry(id).disk_file);
    if (Status latched = is_in_lost_file ? store::latch_row(lock, id, wait_limit) : Status();
        !latched)
      return latched;
    if (is_in_lost_file) replace_copy_if_lost(lock, id);
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  lost_files_seen_ = last_stats_.lost_files;
  return {};
}

bool DiskService::next_write_may_start() {
  const store::Id id = segment_.control.write_queue.first;
  return id != store::kNil &&
         budget_.admits(iouring::kFixedHeaderSize + store::lasting_bytes_of(segment_, id));
}

// A stream's file is entered in its draft before any frame is written.
void DiskService::add_frame(const store::Locked& locked, WriteBatch& batch, store::Id id) const {
  const segment::Frame& frame = store::frame_at(segment_, id);
  const store::BlockEntry& draft = locked.entry(frame.draft);
  iouring::WriteRequest& write = batch.add(segment_, id, frame.draft);
  const bool is_of_stream = frame.index != segment::Frame::kWholeBlock;
  const bool moves = frame.index == segment::Frame::kMove;
  batch.jobs.back().moves_stream = moves;
  if (draft.disk_file != 0) write.location = store::disk_copy_of(draft);
  write.begins_stream = moves || (is_of_stream && draft.disk_file == 0);
  if (write.begins_stream) return;
  write.bytes = bytes_to_write(segment_, id);
  if (is_of_stream) write.stream_frame = frame.index;
}

// The first has been let through.
std::uint32_t DiskService::take_writes(store::Locked& locked) {
  WriteBatch& batch = writes_.open();
  std::uint64_t bytes = 0;
  do {
    const store::Id id = store::take_write(locked);
    if (locked.entry(id).phase() == store::Phase::kFrame) {
      add_frame(locked, batch, id);
    } else {
      batch.add(segment_, id, id).bytes = bytes_to_write(segment_, id);
    }
    if (id >= latest_batch_.size()) latest_batch_.resize(id + 1);
    latest_batch_[id] = batch.index;
    bytes += segment_.keys[id].extent.length();
  } while (bytes < kBatchBytes && batch.jobs.size() < WriteBatch::kMaxJobs &&
           next_write_may_start());
  return static_cast<std::uint32_t>(batch.jobs.size());
}

iouring::WriteRequest& DiskService::write_kept(store::Id id) {
  if (kept_batch_ == nullptr) {
    kept_batch_ = &writes_.open();
    kept_batch_bytes_ = 0;
  }
  iouring::WriteRequest& write = kept_batch_->add(segment_, id, id);
  write.bytes = bytes_to_write(segment_, id);
  kept_batch_->jobs.back().is_kept = true;
  kept_batch_bytes_ += segment_.keys[id].extent.length();
  if (kept_batch_bytes_ >= kBatchBytes || kept_batch_->jobs.size() == WriteBatch::kMaxJobs)
    kept_batch_ = nullptr;
  return write;
}

void DiskService::publish_statistics(const iouring::SpillStats& now) {
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  statistics.direct.set(now.direct ? 1 : 0);
  statistics.used_bytes.set(now.used_bytes);
  statistics.write_submissions.set(earlier_submissions_ + now.write_submissions);
  statistics.failed_directories.set(now.failed_directories);
  statistics.limit_bytes.set(disk_->limit_bytes());
}

}  // namespace spillway::coordinator
