#include "shm/coordinator/disk/write_pipeline.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/progress.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/statistics/disk_traffic.hpp"

namespace spillway::coordinator {
namespace {

std::uint64_t ns_between(segment::Clock::time_point earlier, segment::Clock::time_point later) {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(later - earlier).count());
}

}  // namespace

iouring::WriteRequest& WriteBatch::add(const segment::Segment& segment, store::Id block,
                                       store::Id named) {
  Job& job = jobs.emplace_back();
  job.block = block;
  job.named = named;
  const std::size_t at = names.size();
  store::append_name(segment, named, names);
  job.request.name = std::string_view(names).substr(at);
  job.request.counts = &counts;
  return job.request;
}

WritePipeline::WritePipeline(const segment::Segment& segment)
    : segment_(segment), traffic_(segment.control.statistics.disk.writes) {}

WriteBatch& WritePipeline::open() {
  const auto idle = std::ranges::find(batches_, WriteBatch::State::kIdle, &WriteBatch::state);
  const auto index = static_cast<std::uint16_t>(idle - batches_.begin());
  WriteBatch& batch = idle == batches_.end() ? batches_.emplace_back() : *idle;
  batch.state = WriteBatch::State::kFilled;
  batch.index = index;
  batch.jobs.clear();
  batch.jobs.reserve(WriteBatch::kMaxJobs);
  batch.names.clear();
  batch.names.reserve(WriteBatch::kMaxJobs * kMaxNameLength);  // So that no name moves.
  batch.counts = {};
  batch.ended = batch.bytes = batch.frames_seen = 0;
  batch.number = ++opened_count_;
  batch.opened = segment::Clock::now();
  if (!busy_since_) busy_since_ = batch.opened;
  ++batches_in_use_;
  return batch;
}

void WritePipeline::mark_recorded(WriteBatch& batch) {
  batch.state = batch.all_ended() ? WriteBatch::State::kIdle : WriteBatch::State::kSubmitted;
  if (!batch.all_ended()) return;
  bytes_under_way_ -= batch.bytes;
  --batches_in_use_;
}

void WritePipeline::submit(iouring::SpillStore& disk) {
  // open() takes the first that is idle, so this is the order in which they were filled.
  for (WriteBatch& batch : batches_) {
    if (batch.state != WriteBatch::State::kFilled) continue;
    for (auto& job : batch.jobs) {
      batch.bytes += job.request.bytes.size();
      disk.write(job.request);
    }
    bytes_under_way_ += batch.bytes;
    batch.state = WriteBatch::State::kSubmitted;
  }
}

void WritePipeline::collect(bool disk_moved) {
  if (!busy_since_) return;
  const auto now = segment::Clock::now();
  std::uint64_t oldest = UINT64_MAX;
  bool oldest_advanced = false;
  bool busy = false;
  for (WriteBatch& batch : batches_) {
    if (batch.all_ended()) continue;
    const iouring::RequestCounts& counts = batch.counts;
    const bool advanced =
        std::exchange(batch.frames_seen, counts.frames_ended) != counts.frames_ended;
    const bool has_news = counts.requests_done != batch.ended;
    if (batch.number < oldest) {
      oldest = batch.number;
      const bool has_none_under_way = counts.frames_started == counts.frames_ended;
      oldest_advanced = advanced || has_news || (has_none_under_way && disk_moved);
    }
    // Only the last block of a batch can be large.
    if (advanced && batch.jobs.back().request.bytes.size() > iouring::kFrameSize)
      store::note_progress_of(segment_, batch.jobs.back().block);
    if (has_news) collect_results(batch, now);
    busy = busy || !batch.all_ended();
  }
  segment::Progress& progress = segment_.control.progress;
  if (oldest_advanced) progress.oldest_write.add();
  traffic_.busy_ns.add(ns_between(*busy_since_, now));
  busy_since_ = busy ? std::optional(now) : std::nullopt;
}

void WritePipeline::collect_results(WriteBatch& batch, segment::Clock::time_point now) {
  const std::uint64_t latency = ns_between(batch.opened, now);
  for (auto& job : batch.jobs) {
    if (job.state != WriteBatch::Job::State::kUnderWay || !job.request.done) continue;
    job.state = WriteBatch::Job::State::kEnded;
    ++batch.ended;
    if (job.moves_stream) continue;  // The failure that led to it is the one to report.
    if (job.request.status) {
      if (!job.request.stream_frame) store::forget_frames_of(segment_, job.named);
      if (job.request.begins_stream) continue;  // It has only made a file.
      traffic_.blocks.add(job.request.stream_frame.value_or(0) == 0 ? 1 : 0);
      traffic_.bytes.add(job.request.bytes.size());
      if (job.request.stream_frame) {
        store::time_frame_of(segment_, job.named, batch.opened, now);
      } else {
        traffic_.latency.record_among_other_writers(latency);
      }
    } else {
      traffic_.errors.add();
      note_failure(job.request.status);
    }
  }
  batch.state = WriteBatch::State::kHasResults;
}

void WritePipeline::note_failure(const Status& failure) {
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  statistics.last_write_code = failure.code();
  segment::store_text(statistics.last_error, failure.message());
  if (failure.code() == Code::kNoSpace) {
    segment::store_text(statistics.last_full, failure.message());
    statistics.last_full_at.set(store::unix_milliseconds());
  } else {
    statistics.write_faults.add();
    store::note_disk_error(segment_, failure);
  }
  if (segment::Clock::now() < next_warning_) return;
  next_warning_ = segment::Clock::now() + std::chrono::seconds(1);
  spdlog::error("a spill failed: {}", failure.message());
}

bool WritePipeline::reads(std::span<const std::byte> bytes) const {
  const auto overlaps = [&](const WriteBatch::Job& job) {
    const std::span<const std::byte> source = job.request.bytes;
    return job.state == WriteBatch::Job::State::kUnderWay &&
           source.data() < bytes.data() + bytes.size() &&
           bytes.data() < source.data() + source.size();
  };
  return std::ranges::any_of(batches_, [&](const WriteBatch& batch) {
    return batch.state != WriteBatch::State::kIdle && std::ranges::any_of(batch.jobs, overlaps);
  });
}

bool WritePipeline::has_results() const {
  return std::ranges::find(batches_, WriteBatch::State::kHasResults, &WriteBatch::state) !=
         batches_.end();
}

std::uint64_t WritePipeline::jobs_under_way() const {
  std::uint64_t count = 0;
  for (const WriteBatch& batch : batches_) count += batch.jobs.size() - batch.ended;
  return count;
}

}  // namespace spillway::coordinator
