#include "shm/coordinator/repacker.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/directory.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/latch.hpp"
#include "shm/store/life.hpp"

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
// A longer record fills most of the pages that it keeps.
constexpr std::uint32_t kLongestRepackedRecord = 32 * kKiB;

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
  if (state_ == State::kReading || state_ == State::kWriting) return batch_has_ended();
  return is_at_work();
}

std::optional<segment::Clock::time_point> Repacker::due() const {
  return retry_at_ ? retry_at_ : start_at_;
}

void Repacker::look(const WriteBudget& budget) {
  if (is_at_work()) return;
  if (retry_at_) {
    if (segment::Clock::now() < *retry_at_) return;
    retry_at_.reset();
    disk_.reconsider_packs();
  }
  if (!disk_.has_thin_packs() || budget.room_to_repack() == 0) return start_at_.reset();
  const auto now = segment::Clock::now();
  if (!start_at_) {
    start_at_ = now + kPauseBeforeRepacking +
                kRepackingPausePerRow * segment_.control.blocks.high_water.get();
  }
  if (now < *start_at_ && disk_.shortfall() == 0 && !budget.is_spent()) return;
  start_at_.reset();
  packs_ = disk_.take_thin_packs(budget.room_to_repack());
  ++rounds_begun_;
  std::ranges::sort(packs_, {}, &iouring::ThinPack::file);
  next_row_ = segment::kFirstBlockRow;
  state_ = State::kListing;
}

// It needs no lock, as fill() looks again at what it finds.
void Repacker::list_some() {
  const store::Id end = std::min<store::Id>(segment_.control.blocks.high_water + 1,
                                            segment_.mapped_rows(segment::Table::kBlocks));
  for (store::Id left = kRowsListedPerPass; left > 0 && next_row_ < end; --left, ++next_row_) {
    const store::BlockEntry& entry = segment_.entries[next_row_];
    if (!has_copy_to_move(entry)) continue;
    const std::uint32_t file = entry.disk_file;
    const auto pack = std::ranges::lower_bound(packs_, file, {}, &iouring::ThinPack::file);
    if (pack != packs_.end() && pack->file == file &&
        (pack->keeps_dead_pages || entry.disk_length <= kLongestRepackedRecord)) {
      listed_.push_back({position_in_files(entry), next_row_});
    }
  }
  if (next_row_ < end) return;
  // In the order of the files, reads are few and each batch frees whole pages.
  std::ranges::sort(listed_, std::greater(), &Listed::position);
  state_ = State::kEmpty;
}

Status Repacker::exchange(store::Lock& lock, const segment::Patience& patience) {
  if (state_ == State::kWriting && batch_has_ended()) {
    if (Status recorded = record(lock, patience); !recorded) return recorded;
  }
  return state_ == State::kEmpty ? fill(lock, patience) : Status();
}

Status Repacker::fill(store::Lock& lock, const segment::Patience& patience) {
  Status status;
  for (std::size_t bytes = 0; status && failure_ && !listed_.empty() &&
                              bytes < iouring::kFrameSize && jobs_.size() < kMostRepackedAtOnce;) {
    const auto [position, id] = listed_.back();
    listed_.pop_back();
    const store::BlockEntry& entry = lock.entry(id);
    if (has_copy_to_move(entry) && position_in_files(entry) == position) {
      const std::size_t size = segment_.keys[id].extent.length();
      jobs_.push_back({id, store::disk_copy_of(entry), store::name_of(segment_, id), bytes, size});
      bytes += size;
    }
    status = lock.pace(patience);
  }
  state_ = State::kFilled;
  return status;
}

void Repacker::submit_reads() {
  if (state_ == State::kListing) return list_some();
  if (state_ != State::kFilled) return;
  if (jobs_.empty()) return end_round();
  buffer_.resize(std::max(buffer_.size(), jobs_.back().offset + jobs_.back().size));
  tally_ = {};
  for (Job& job : jobs_) {
    job.read.name = job.name;
    job.read.location = job.old;
    job.read.tally = &tally_;
    job.read.into = std::span(buffer_).subspan(job.offset, job.size);
    disk_.read(job.read);
  }
  state_ = State::kReading;
}

// A damaged copy stays where it is, for its reader or `check` to report.
void Repacker::drop_unread() {
  for (const Job& job : jobs_) {
    if (job.read.status.code() == Code::kIo) failure_ = job.read.status;
  }
  std::erase_if(jobs_, [](const Job& job) { return !job.read.status; });
  state_ = State::kRead;
}

void Repacker::submit_writes() {
  if (state_ == State::kReading && batch_has_ended()) drop_unread();
  if (state_ != State::kRead) return;
  tally_ = {};
  recorded_ = 0;
  for (Job& job : jobs_) {
    job.write = {};
    job.write.name = job.name;
    job.write.tally = &tally_;
    job.write.bytes = std::span(buffer_).subspan(job.offset, job.size);
    job.write.repacks = true;
    disk_.write(job.write);
  }
  state_ = State::kWriting;
}

// No location is ever used twice, so a row that still has the old one is still that block.
Status Repacker::record(store::Lock& lock, const segment::Patience& patience) {
  while (recorded_ < jobs_.size()) {
    const Job& job = jobs_[recorded_++];
    if (!job.write.status) continue;
    const store::BlockEntry& entry = lock.entry(job.id);
    if (store::try_latch_row(lock, job.id) && has_copy_to_move(entry) &&
        store::disk_copy_of(entry) == job.old && !disk_.is_lost(job.write.location.file)) {
      store::set_disk_copy(lock, job.id, job.write.location);
      given_up_.push_back({job.old, segment_.keys[job.id].hash});
    } else {
      unwanted_.push_back(job.write.location);
    }
    if (Status paced = lock.pace(patience); !paced) return paced;
  }
  // Those that moved make room for the rest.
  const bool got_on =
      std::erase_if(jobs_, [](const Job& job) { return job.write.status.ok(); }) > 0;
  if (!got_on && !jobs_.empty()) {
    failure_ = jobs_.front().write.status;
    jobs_.clear();
  }
  state_ = jobs_.empty() ? State::kEmpty : State::kRead;
  return {};
}

void Repacker::end_round() {
  state_ = State::kIdle;
  listed_ = std::vector<Listed>();
  jobs_ = std::vector<Job>();
  buffer_ = std::vector<std::byte>();
  if (failure_) {
    retry_pause_ = {};
    return;
  }
  if (retry_pause_ == segment::Clock::duration::zero() && failure_.code() != Code::kNoSpace)
    spdlog::warn("repacking is put off: {}", failure_.message());
  failure_ = {};
  retry_pause_ = std::clamp<segment::Clock::duration>(2 * retry_pause_, kFirstRepackingRetry,
                                                      kLongestRepackingRetry);
  retry_at_ = segment::Clock::now() + retry_pause_;
}

}  // namespace spillway::coordinator
