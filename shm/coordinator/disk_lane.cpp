#include "shm/coordinator/disk_lane.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/directory.hpp"
#include "shm/store/progress.hpp"
#include "shm/store/times.hpp"

namespace spillway::coordinator {
namespace {

using iouring::WriteRequest;

template <typename Request>
constexpr bool kWrites = std::is_same_v<Request, WriteRequest>;

std::uint64_t bytes_of(const WriteRequest& request) { return request.bytes.size(); }
bool begins_block(const WriteRequest& request) { return request.stream_frame.value_or(0) == 0; }
void hand_to(iouring::SpillStore& disk, WriteRequest& request) { disk.write(request); }

std::uint64_t ns_between(segment::Clock::time_point earlier, segment::Clock::time_point later) {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(later - earlier).count());
}

}  // namespace

template <typename Request>
Request& Batch<Request>::add(const segment::Segment& segment, store::Id block) {
  Job& job = jobs.emplace_back();
  job.block = block;
  const std::size_t at = names.size();
  store::append_name(segment, block, names);
  job.request.name = std::string_view(names).substr(at);
  job.request.tally = &tally;
  return job.request;
}

template <typename Request>
DiskLane<Request>::DiskLane(const segment::Segment& segment)
    : segment_(segment),
      traffic_(kWrites<Request> ? segment.control.statistics.disk.writes
                                : segment.control.statistics.disk.reads) {}

template <typename Request>
Batch<Request>& DiskLane<Request>::open(std::optional<std::size_t> cell) {
  const auto idle = std::ranges::find(batches_, Batch::State::kIdle, &Batch::state);
  const auto index = static_cast<std::uint16_t>(idle - batches_.begin());
  Batch& batch = idle == batches_.end() ? batches_.emplace_back() : *idle;
  batch.state = Batch::State::kFilled;
  batch.index = index;
  batch.cell = cell;
  batch.is_traffic = true;
  batch.jobs.clear();
  batch.jobs.reserve(Batch::kMaxJobs);
  batch.names.clear();
  batch.names.reserve(Batch::kMaxJobs * kMaxNameLength);  // So that no name moves.
  batch.tally = {};
  batch.ended = batch.bytes = batch.frames_seen = 0;
  batch.number = ++opened_count_;
  batch.opened = segment::Clock::now();
  if (!busy_since_) busy_since_ = batch.opened;
  if (!cell) ++queue_batches_;
  return batch;
}

template <typename Request>
void DiskLane<Request>::mark_recorded(Batch& batch) {
  batch.state = batch.all_ended() ? Batch::State::kIdle : Batch::State::kSubmitted;
  if (!batch.all_ended()) return;
  bytes_under_way_ -= batch.bytes;
  if (!batch.cell) --queue_batches_;
}

template <typename Request>
void DiskLane<Request>::submit(iouring::SpillStore& disk) {
  // open() takes the first that is idle, so this is the order in which they were filled.
  for (Batch& batch : batches_) {
    if (batch.state != Batch::State::kFilled) continue;
    for (auto& job : batch.jobs) {
      batch.bytes += bytes_of(job.request);
      hand_to(disk, job.request);
    }
    bytes_under_way_ += batch.bytes;
    batch.state = Batch::State::kSubmitted;
  }
}

template <typename Request>
void DiskLane<Request>::collect(bool disk_moved) {
  if (!busy_since_) return;
  const auto now = segment::Clock::now();
  std::uint64_t oldest = UINT64_MAX;
  bool oldest_advanced = false;
  bool busy = false;
  for (Batch& batch : batches_) {
    if (batch.all_ended()) continue;
    const iouring::Tally& tally = batch.tally;
    const bool advanced =
        std::exchange(batch.frames_seen, tally.frames_ended) != tally.frames_ended;
    const bool has_news = tally.requests_done != batch.ended;
    if (batch.number < oldest) {
      oldest = batch.number;
      const bool awaits_its_turn = tally.frames_started == tally.frames_ended;
      oldest_advanced = advanced || has_news || (awaits_its_turn && disk_moved);
    }
    // Only the last block of a batch can be large.
    if (advanced && bytes_of(batch.jobs.back().request) > iouring::kFrameSize)
      store::note_progress_of(segment_, batch.jobs.back().block);
    if (has_news) collect_results(batch, now);
    busy = busy || !batch.all_ended();
  }
  segment::Progress& progress = segment_.control.progress;
  if (oldest_advanced) progress.oldest_write.add();
  traffic_.busy_ns.add(ns_between(*busy_since_, now));
  busy_since_ = busy ? std::optional(now) : std::nullopt;
}

template <typename Request>
void DiskLane<Request>::collect_results(Batch& batch, segment::Clock::time_point now) {
  const std::uint64_t latency = ns_between(batch.opened, now);
  for (auto& job : batch.jobs) {
    if (job.state != Batch::Job::State::kUnderWay || !job.request.done) continue;
    job.state = Batch::Job::State::kEnded;
    ++batch.ended;
    if (!batch.is_traffic) continue;
    if (job.request.status) {
      traffic_.blocks.add(begins_block(job.request) ? 1 : 0);
      traffic_.bytes.add(bytes_of(job.request));
      traffic_.latency.record(latency);
    } else {
      traffic_.errors.add();
      note_failure(job.request.status);
    }
  }
  // A cell is answered as a whole.
  if (!batch.cell || batch.all_ended()) batch.state = Batch::State::kHasResults;
}

template <typename Request>
void DiskLane<Request>::note_failure(const Status& failure) {
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  if (kWrites<Request>) statistics.last_write_code = failure.code();
  segment::store_text(statistics.last_error, failure.message());
  statistics.last_error_at.set(store::unix_milliseconds());
  if (segment::Clock::now() < next_warning_) return;
  next_warning_ = segment::Clock::now() + std::chrono::seconds(1);
  spdlog::error("{} failed: {}", kWrites<Request> ? "a spill" : "a restore", failure.message());
}

template <typename Request>
bool DiskLane<Request>::has_results() const {
  return std::ranges::find(batches_, Batch::State::kHasResults, &Batch::state) != batches_.end();
}

template <typename Request>
std::uint64_t DiskLane<Request>::jobs_under_way() const {
  std::uint64_t count = 0;
  for (const Batch& batch : batches_) count += batch.jobs.size() - batch.ended;
  return count;
}

template struct Batch<WriteRequest>;
template class DiskLane<WriteRequest>;

}  // namespace spillway::coordinator
