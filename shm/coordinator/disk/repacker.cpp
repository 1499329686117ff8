#include "shm/coordinator/disk/repacker.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/eviction/disk_eviction.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {
namespace {

// Blocks tend to come and go in runs, which are left to end.
constexpr std::chrono::milliseconds kPauseBeforeRepacking{100};
// And a large directory is walked less often.
constexpr std::chrono::nanoseconds kRepackingPausePerRow{250};
constexpr std::chrono::seconds kFirstRepackingRetry{1};
constexpr std::chrono::seconds kLongestRepackingRetry{64};
constexpr store::Id kRowsListedPerPass = 16384;
constexpr std::size_t kMostRepackedAtOnce = 4096;
constexpr std::size_t kBytesRepackedAtOnce = 4 * kMiB;

// A view may keep a doomed block for long, and its copy would keep a whole pack.
bool has_copy_to_move(const store::BlockEntry& entry) {
  if (entry.phase() == store::Phase::kDoomed) return entry.disk_file != 0;
  return entry.phase() == store::Phase::kSealed && entry.copy() == store::Copy::kPresent;
}

std::uint64_t position_in_files(const store::BlockEntry& entry) {
  return std::uint64_t{entry.disk_file} << 32U | entry.disk_offset;
}

}  // namespace

bool Repacker::has_more() const {
  return state_ == State::kWriting ? batch_has_ended() : is_at_work();
}

std::optional<segment::Clock::time_point> Repacker::due() const {
  if (is_at_work()) return std::nullopt;
  return retry_at_ ? retry_at_ : start_at_ ? start_at_ : reconsider_at_;
}

void Repacker::look(const WriteBudget& budget, bool at_rest) {
  if (is_at_work()) return;
  const auto now = segment::Clock::now();
  if (retry_at_ && now < *retry_at_ && disk_.stats().copy_bytes >= retry_below_) return;
  if (retry_at_ || (reconsider_at_ && now >= *reconsider_at_)) {
    retry_at_ = reconsider_at_ = std::nullopt;
    disk_.reconsider_packs();
  }
  if (disk_.shortfall() != 0) {
    start_at_.reset();
    // The last round has yet to write the successors of replaced blocks, in the room that is left.
    if (!at_rest && budget.round_is_unfinished()) return;
    const bool can_evict = store::evicts_when_full(segment_);
    lacks_room_ = !begin_round({.at_rest = at_rest, .can_evict = can_evict}) && at_rest;
    return;
  }
  if (!disk_.has_thin_packs() || budget.room_to_repack() == 0) return start_at_.reset();
  if (!start_at_) {
    start_at_ = now + kPauseBeforeRepacking +
                kRepackingPausePerRow * segment_.control.blocks.high_water.get();
  }
  if (now < *start_at_ && !budget.is_spent()) return;
  const bool begun = begin_round({.most_bytes = budget.room_to_repack(), .at_rest = at_rest});
  lacks_room_ = !begun && at_rest;
  start_at_ = begun ? std::nullopt : std::optional(now + kFirstRepackingRetry);
}

bool Repacker::try_last_resort() {
  return !retry_at_ && begin_round({.at_rest = true, .last_resort = true});
}

bool Repacker::begin_round(const iouring::RepackingNeed& need) {
  iouring::Round round = disk_.begin_round(need);
  if (round.packs.empty()) return false;
  packs_ = std::move(round.packs);
  std::ranges::sort(packs_);
  unlisted_bytes_ = round.live_bytes;
  ++rounds_begun_;
  next_row_ = segment::kFirstBlockRow;
  state_ = State::kListing;
  return true;
}

// It needs no lock, as fill() looks again at what it finds.
void Repacker::list_some() {
  const store::Id end = std::min<store::Id>(segment_.control.blocks.high_water + 1,
                                            segment_.mapped_rows(segment::Table::kBlocks));
  for (store::Id left = kRowsListedPerPass; left > 0 && next_row_ < end; --left, ++next_row_) {
    const store::BlockEntry& entry = segment_.entries[next_row_];
    if (!has_copy_to_move(entry) || !std::ranges::binary_search(packs_, entry.disk_file.get()))
      continue;
    listed_.push_back({position_in_files(entry), next_row_});
    unlisted_bytes_ -= std::min<std::uint64_t>(unlisted_bytes_, entry.disk_length);
  }
  if (next_row_ < end) return;
  // In the order of the files, reads are few and one pack after another is freed.
  std::ranges::sort(listed_, std::greater(), &Listed::position);
  state_ = State::kEmpty;
}

Status Repacker::exchange(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  if (state_ == State::kWriting && batch_has_ended()) {
    if (Status recorded = record(lock, wait_limit); !recorded) return recorded;
  }
  return state_ == State::kEmpty ? fill(lock, wait_limit) : Status();
}

Status Repacker::fill(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  Status status;
  for (std::size_t bytes = 0; status && failure_.ok() && !listed_.empty() &&
                              bytes < kBytesRepackedAtOnce && jobs_.size() < kMostRepackedAtOnce;) {
    const auto [position, id] = listed_.back();
    listed_.pop_back();
    const store::BlockEntry& entry = lock.entry(id);
    if (has_copy_to_move(entry) && position_in_files(entry) == position) {
      const std::size_t size = segment_.keys[id].extent.length();
      jobs_.push_back({id, store::disk_copy_of(entry), store::name_of(segment_, id), bytes, size});
      bytes += size;
    }
    status = lock.pace(wait_limit);
  }
  state_ = State::kFilled;
  return status;
}

void Repacker::submit() {
  if (state_ == State::kListing) return list_some();
  if (state_ != State::kFilled) return;
  if (jobs_.empty()) return end_round();
  buffer_.resize(std::max(buffer_.size(), jobs_.back().offset + jobs_.back().size));
  counts_ = {};
  recorded_ = 0;
  for (Job& job : jobs_) {
    job.write.name = job.name;
    job.write.counts = &counts_;
    job.write.repacks = true;
    job.write.source = job.old;
    job.write.buffer = std::span(buffer_).subspan(job.offset, job.size);
    disk_.write(job.write);
  }
  state_ = State::kWriting;
}

// No location is ever used twice, so a row that still has the old one is still that block.
Status Repacker::record(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  while (recorded_ < jobs_.size()) {
    const Job& job = jobs_[recorded_++];
    if (!job.write.status) {
      // A damaged copy stays where it is, for its reader or `check` to report.
      if (job.write.status.code() != Code::kCorrupt) failure_ = job.write.status;
      continue;
    }
    const store::BlockEntry& entry = lock.entry(job.id);
    if (store::try_latch_row(lock, job.id) && has_copy_to_move(entry) &&
        store::disk_copy_of(entry) == job.old && !disk_.is_lost(job.write.location.file)) {
      store::set_disk_copy(lock, job.id, job.write.location);
      given_up_.push_back({job.old, segment_.keys[job.id].hash});
    } else {
      unwanted_.push_back(job.write.location);
    }
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  jobs_.clear();
  state_ = State::kEmpty;
  return {};
}

void Repacker::end_round() {
  state_ = State::kIdle;
  listed_ = std::vector<Listed>();
  jobs_ = std::vector<Job>();
  buffer_ = std::vector<std::byte>();
  disk_.end_round();
  if (failure_.ok()) {
    // A copy that was still being written, or was a draft's, keeps its pack.
    if (unlisted_bytes_ != 0) reconsider_at_ = segment::Clock::now() + kFirstRepackingRetry;
    retry_pause_ = {};
    return;
  }
  if (retry_pause_ == segment::Clock::duration::zero() && failure_.code() != Code::kNoSpace)
    spdlog::warn("repacking is put off: {}", failure_.message());
  retry_below_ = failure_.code() == Code::kNoSpace ? disk_.stats().copy_bytes : 0;
  failure_ = {};
  retry_pause_ = std::clamp<segment::Clock::duration>(2 * retry_pause_, kFirstRepackingRetry,
                                                      kLongestRepackingRetry);
  retry_at_ = segment::Clock::now() + retry_pause_;
}

}  // namespace spillway::coordinator
