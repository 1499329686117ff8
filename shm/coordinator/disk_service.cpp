#include "shm/coordinator/disk_service.hpp"

#include "shm/segment/words.hpp"

namespace spillway::coordinator {
namespace {

// A batch is closed once it has this much, which is about one transfer.
constexpr std::uint64_t kBatchBytes = iouring::kFrameSize;
constexpr std::size_t kMaxDiscardsPerPass = 16384;

}  // namespace

DiskService::DiskService(const segment::Segment& segment, std::unique_ptr<iouring::SpillStore> disk)
    : segment_(segment),
      writes_(segment),
      reads_(segment),
      transit_(segment, writes_, reads_, unwanted_),
      latest_batch_(segment.rows(segment::Table::kBlocks)),
      earlier_submissions_(segment.control.statistics.disk.write_submissions),
      last_stats_(disk->stats()),
      disk_(std::move(disk)) {
  given_up_.reserve(kMaxDiscardsPerPass);
  segment::store_text(segment.control.statistics.disk.backend, last_stats_.backend);
  publish_statistics(last_stats_);
}

Status DiskService::exchange(store::Lock& lock, const segment::Patience& patience) {
  segment::Control& control = lock.control;
  Status status = record_results(lock, reads_, patience);
  if (status) status = record_results(lock, writes_, patience);
  while (status && !control.discard_queue.empty() && given_up_.size() < kMaxDiscardsPerPass) {
    const std::uint32_t name_hash = segment_.keys[control.discard_queue.first].hash;
    given_up_.push_back({*store::take_discard(lock), name_hash});
    status = lock.pace(patience);
  }
  has_more_ = given_up_.size() >= kMaxDiscardsPerPass;
  while (status && !control.read_queue.empty() && reads_.has_room_for_queue())
    status = lock.pace(patience, take_reads(lock));
  for (std::size_t cell = 0; status && cell < segment_.rows(segment::Table::kTransit); ++cell)
    status = lock.pace(patience, transit_.take(lock, cell));
  segment::Counter& pending_writes = control.statistics.disk.pending_writes;
  while (status && !control.write_queue.empty() && writes_.has_room_for_queue()) {
    // Counted before the queue empties, so that a report never shows a lull that is not there.
    pending_writes.add();
    status = lock.pace(patience, take_writes(lock));
  }
  pending_writes.set(writes_.jobs_under_way());
  return status;
}

void DiskService::refuse_for_lack_of_room() {
  if (shortfall() == 0) return;
  disk_->refuse_for_lack_of_room();
  drive();
}

void DiskService::drive() {
  for (const auto& [copy, name_hash] : given_up_) give_up_(copy, name_hash);
  given_up_.clear();
  for (const iouring::Location& copy : unwanted_) disk_->release(copy);
  unwanted_.clear();
  if (transit_.create_stream_files(*disk_)) has_more_ = true;
  reads_.submit(*disk_);
  writes_.submit(*disk_);
  disk_->poll();

  const iouring::SpillStats now = disk_->stats();
  // A wake-up alone is no progress, or workers would wait for a stalled disk for ever.
  const bool moved =
      now.ended_transfers != last_stats_.ended_transfers || now.used_bytes < last_stats_.used_bytes;
  last_stats_ = now;
  reads_.collect(moved);
  writes_.collect(moved);
  publish_statistics(now);
}

template <typename Lane>
Status DiskService::record_results(store::Lock& lock, Lane& lane,
                                   const segment::Patience& patience) {
  using JobState = typename Lane::Batch::Job::State;
  for (auto& batch : lane.batches()) {
    if (batch.state != Lane::Batch::State::kHasResults) continue;
    if (batch.cell) {
      transit_.answer(lock, batch);
    } else {
      for (auto& job : batch.jobs) {
        if (job.state != JobState::kEnded) continue;
        record(lock, batch, job);
        job.state = JobState::kRecorded;
      }
    }
    lane.mark_recorded(batch);
    if (Status paced = lock.pace(patience, static_cast<std::uint32_t>(batch.jobs.size())); !paced)
      return paced;
  }
  return {};
}

void DiskService::record(store::Locked& locked, const WriteBatch& batch,
                         const WriteBatch::Job& job) {
  const auto copy = job.request.status ? std::optional(job.request.location) : std::nullopt;
  if (latest_batch_[job.block] == batch.index &&
      locked.entry(job.block).copy() == store::Copy::kWriting) {
    store::finish_write(locked, job.block, copy);
  } else if (copy) {
    unwanted_.push_back(*copy);
  }
}

void DiskService::record(store::Locked& locked, const ReadBatch& /*batch*/,
                         const ReadBatch::Job& job) {
  store::finish_read(locked, job.block, job.request.status.ok());
}

std::uint32_t DiskService::take_writes(store::Locked& locked) {
  WriteBatch& batch = writes_.open();
  for (std::uint64_t bytes = 0; bytes < kBatchBytes && batch.jobs.size() < WriteBatch::kMaxJobs;) {
    const store::Id id = store::take_write(locked);
    if (id == store::kNil) break;
    const alloc::Extent& extent = segment_.keys[id].extent;
    batch.add(segment_, id).bytes = {segment_.read_only(extent.start), extent.length()};
    if (id >= latest_batch_.size()) latest_batch_.resize(id + 1);
    latest_batch_[id] = batch.index;
    bytes += extent.length();
  }
  return static_cast<std::uint32_t>(batch.jobs.size());
}

std::uint32_t DiskService::take_reads(store::Locked& locked) {
  ReadBatch& batch = reads_.open();
  for (std::uint64_t bytes = 0; bytes < kBatchBytes && batch.jobs.size() < ReadBatch::kMaxJobs;) {
    const store::Id id = store::take_read(locked);
    if (id == store::kNil) break;
    const alloc::Extent& extent = segment_.keys[id].extent;
    iouring::ReadRequest& read = batch.add(segment_, id);
    read.location = store::disk_copy_of(locked.entry(id));
    read.block_size = extent.length();
    read.into = {segment_.writable(extent.start), extent.length()};
    bytes += extent.length();
  }
  return static_cast<std::uint32_t>(batch.jobs.size());
}

void DiskService::publish_statistics(const iouring::SpillStats& now) {
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  statistics.direct.set(now.direct ? 1 : 0);
  statistics.used_bytes.set(now.used_bytes);
  statistics.write_submissions.set(earlier_submissions_ + now.write_submissions);
  statistics.failed_directories.set(now.failed_directories);
  if (segment::Clock::now() < next_look_at_limit_) return;
  next_look_at_limit_ = segment::Clock::now() + std::chrono::milliseconds(10);
  statistics.limit_bytes.set(disk_->limit_bytes());
}

}  // namespace spillway::coordinator
