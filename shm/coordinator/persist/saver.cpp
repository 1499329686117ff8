#include "shm/coordinator/persist/saver.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/store/life.hpp"
#include "shm/store/shelves.hpp"

namespace spillway::coordinator {
namespace {

using store::Copy;
using store::Id;
using store::kNil;

// From a change to its save. What is replaced or removed sooner is never written.
constexpr std::chrono::seconds kSaveDelay{1};
constexpr std::chrono::seconds kRetryDelay{5};
// The rest of the coordinator's work goes on between passes.
constexpr int kShelvesPerPass = 4096;
// An eviction's writes wait behind these.
constexpr std::uint64_t kMostQueuedBytes = 32 * kMiB;
constexpr std::size_t kMostQueuedShelves = 32768;
// With less, a commit's syncs would take much of the disk's time.
constexpr std::uint64_t kBytesWorthACommit = 256 * kMiB;
constexpr std::size_t kRecordsWorthACommit = 8 * kMiB;

}  // namespace

Saver::Saver(const segment::Segment& segment)
    : segment_(segment),
      saving_(segment.control.saving),
      stragglers_(segment.layout.pools.size),
      brake_(segment) {}

void Saver::connect(DiskService& disk, Committer& committer) {
  disk_ = &disk;
  committer_ = &committer;
  disk.give_up_copies_through([this](const iouring::Location& copy, std::uint32_t name_hash) {
    retire({iouring::shelf_of(name_hash), copy});
  });
}

void Saver::retire(const RetiredCopy& retired) {
  retired_.add(retired);
  newly_retired_.push_back(retired.shelf);
  store::mark_changed(segment_, retired.shelf);
}

std::uint64_t Saver::allowance() const {
  return std::max<std::uint64_t>(segment_.control.statistics.disk.used_bytes / 12, kMiB / 2);
}

Status Saver::exchange(store::Lock& lock, const segment::Patience& patience) {
  got_on_ = false;
  for (const auto step : {&Saver::settle_straggler, &Saver::look_at_retired, &Saver::survey_next,
                          &Saver::list_next, &Saver::queue_next}) {
    for (int shelves = 0; shelves < kShelvesPerPass && (this->*step)(lock); ++shelves) {
      got_on_ = true;
      if (Status paced = lock.pace(patience); !paced) return paced;
    }
  }
  return {};
}

Id Saver::read_shelf(const store::Locked& locked, std::uint32_t shelf) {
  store::find_on_shelf(locked, shelf, blocks_);
  const auto unwritten = std::ranges::find_if(
      blocks_, [&](Id id) { return locked.entry(id).copy() != Copy::kPresent; });
  return unwritten == blocks_.end() ? kNil : *unwritten;
}

void Saver::list_shelf(const store::Locked& locked, std::uint32_t shelf) {
  notes_.take(locked, shelf, blocks_);
  notes_.add_to(next_commit_);
  retired_.take(shelf, next_commit_.frees);
}

bool Saver::survey_next(store::Locked& locked) {
  if (stage_ != Stage::kSurveying) return false;
  if (surveyed_ == changed_.size()) {
    stage_ = Stage::kOrdering;
    return true;
  }
  const std::uint32_t shelf = changed_[surveyed_++];
  if (const Id block = read_shelf(locked, shelf); block != kNil) {
    unwritten_.push_back({block, shelf, 0});
  } else {
    list_shelf(locked, shelf);
  }
  return true;
}

// The save may be held up by the very writes that wait for this space.
bool Saver::look_at_retired(store::Locked& locked) {
  if (newly_retired_.empty() || stage_ == Stage::kIdle || stage_ == Stage::kCommitting ||
      (!is_short_of_space() && retired_.bytes() < allowance())) {
    return false;
  }
  const std::uint32_t shelf = newly_retired_.back();
  newly_retired_.pop_back();
  // A straggler's older record would come after this one.
  if (!stragglers_.has(shelf) && read_shelf(locked, shelf) == kNil) list_shelf(locked, shelf);
  return true;
}

bool Saver::queue_next(store::Locked& locked) {
  if (stage_ != Stage::kWriting || queued_ == unwritten_.size() ||
      queued_bytes_ >= kMostQueuedBytes || queued_ - listed_ >= kMostQueuedShelves) {
    return false;
  }
  // What these blocks replace stays on disk until their commit.
  if (retired_.bytes() != 0 && uncommitted_bytes_ >= allowance()) return false;
  Unwritten& next = unwritten_[queued_++];
  read_shelf(locked, next.shelf);
  next.block = kNil;
  for (const Id id : blocks_) {
    const store::Stage stage = locked.entry(id).stage;
    if (stage.copy == Copy::kPresent) continue;
    next.bytes += segment_.keys[id].extent.length();
    if (stage.parked()) continue;
    store::request_copy(locked, id);
    next.block = id;
  }
  queued_bytes_ += next.bytes;
  uncommitted_bytes_ += next.bytes;
  return true;
}

bool Saver::list_next(store::Locked& locked) {
  if (listed_ == queued_) return false;
  const Unwritten& next = unwritten_[listed_];
  if (next.block != kNil && store::is_being_written(locked.entry(next.block).stage)) return false;
  const Id unwritten = read_shelf(locked, next.shelf);
  if (unwritten == kNil) {
    list_shelf(locked, next.shelf);
    next_commit_.written_bytes += next.bytes;
  } else if (unwritten == next.block && locked.entry(unwritten).copy() == Copy::kFailed) {
    const segment::DiskStatistics& disk = segment_.control.statistics.disk;
    fail({disk.last_write_code, segment::load_text(disk.last_error)}, next.shelf);
    uncommitted_bytes_ -= next.bytes;
  } else {
    const auto moving = [&](Id id) { return locked.entry(id).stage.get().moving(); };
    if (!stragglers_.has_room() || std::ranges::any_of(blocks_, moving)) return false;
    Stragglers::Shelf& straggler = stragglers_.add(locked, next.shelf, blocks_);
    retired_.take(next.shelf, straggler.frees);
    uncommitted_bytes_ += straggler.bytes - next.bytes;
  }
  queued_bytes_ -= next.bytes;
  ++listed_;
  return true;
}

bool Saver::settle_straggler(store::Locked& locked) {
  Stragglers::Shelf* straggler = stragglers_.ended();
  if (straggler == nullptr) return false;
  std::vector<RetiredCopy> unused;
  if (const Status written = Stragglers::settle(locked, *straggler, unused); written) {
    straggler->notes.add_to(next_commit_);
    std::ranges::copy(straggler->frees, std::back_inserter(next_commit_.frees));
    next_commit_.written_bytes += straggler->bytes;
  } else {
    fail(written, straggler->notes.shelf);
    for (const RetiredCopy& retired : straggler->frees) retired_.add(retired);
    uncommitted_bytes_ -= straggler->bytes;
  }
  for (const RetiredCopy& retired : unused) retire(retired);
  stragglers_.drop_oldest();
  return true;
}

void Saver::fail(const Status& failure, std::uint32_t shelf) {
  if (failure_) failure_ = failure;
  store::mark_changed(segment_, shelf);
}

void Saver::drive() {
  stragglers_.submit(disk_->spill_store());
  collect_commit();
  if (stage_ == Stage::kOrdering) {
    // Rows are mostly taken in the order of the puts, which readers are likely to follow.
    std::ranges::sort(unwritten_, {}, &Unwritten::block);
    stage_ = Stage::kWriting;
  }
  if (!committer_->busy()) submit_commit();
  if (stage_ == Stage::kCommitting && !committer_->busy()) end();
  if (saving_.changed() && !due_) due_ = segment::Clock::now() + kSaveDelay;
  if (should_begin()) begin();

  const std::uint64_t frames = stragglers_.frames_ended();
  if (std::exchange(straggler_frames_, frames) != frames || got_on_) saving_.steps.add();
  saving_.shelves_saved.set(surveyed_ - unwritten_.size() + listed_);
}

void Saver::steer_writes() {
  // The blocks that replaced them may have been written since they were last looked at.
  const std::uint64_t written = segment_.control.statistics.disk.writes.bytes;
  if (brake_.is_wasteful() && written - written_at_last_look_ >= allowance() / 2) {
    written_at_last_look_ = written;
    newly_retired_.clear();
    retired_.list_shelves(newly_retired_);
  }
  const bool returning = committer_->busy() || !next_commit_.frees.empty() ||
                         !newly_retired_.empty() || disk_->is_tidying();
  const bool held = brake_.update(retired_.bytes(), returning && !commit_failed_);
  if (std::exchange(writes_held_, held) && !held) got_on_ = true;  // For another pass.
  disk_->hold_writes(held);
  disk_->spill_store().skip_small_holes(brake_.is_wasteful() && disk_->shortfall() == 0);
}

void Saver::collect_commit() {
  const std::optional<Commit> commit = committer_->collect();
  if (!commit) return;
  got_on_ = true;
  commit_frees_space_ = false;
  commit_failed_ = !commit->outcome;
  uncommitted_bytes_ -= commit->written_bytes;
  if (commit->outcome) {
    for (const RetiredCopy& retired : commit->frees) disk_->release(retired.copy);
    return;
  }
  for (const std::uint32_t shelf : commit->shelves) fail(commit->outcome, shelf);
  for (const RetiredCopy& retired : commit->frees) retired_.add(retired);
}

void Saver::submit_commit() {
  if (stage_ != Stage::kWriting && stage_ != Stage::kSurveying) return;
  if (stage_ == Stage::kWriting && listed_ == unwritten_.size() && stragglers_.empty()) {
    stage_ = Stage::kCommitting;
    if (!changed_.empty()) next_commit_.blocks = segment_.control.blocks.used;
  }
  if (next_commit_.shelves.empty() && !next_commit_.blocks) return;
  const bool space_is_wanted =
      is_short_of_space() || (retired_.bytes() != 0 && uncommitted_bytes_ >= allowance());
  if (stage_ == Stage::kCommitting || space_is_wanted ||
      next_commit_.written_bytes >= kBytesWorthACommit ||
      next_commit_.records.size() >= kRecordsWorthACommit) {
    commit_frees_space_ = !next_commit_.frees.empty();
    committer_->submit(std::exchange(next_commit_, {}));
  }
}

bool Saver::should_begin() const {
  if (stage_ != Stage::kIdle) return false;
  if (saving_.flushes_asked > std::max(saving_.flushes_done.load(), saving_.flushes_failed.load()))
    return true;
  if (due_ && segment::Clock::now() >= *due_) return true;
  return !newly_retired_.empty() && (is_short_of_space() || retired_.bytes() >= allowance());
}

void Saver::begin() {
  flushes_ = saving_.flushes_asked;  // First, so that the changes before these are all taken.
  saving_.taken_since_ms = saving_.unsaved_since_ms();
  changed_ = store::take_changed_shelves(segment_);
  newly_retired_.clear();
  next_commit_ = {};
  due_.reset();
  saving_.shelves_to_save.set(changed_.size());
  stage_ = Stage::kSurveying;
  got_on_ = true;
}

void Saver::end() {
  if (failure_) {
    saving_.taken_since_ms = 0;
    saving_.failing = false;
    saving_.flushes_done = flushes_;
  } else {
    saving_.failure_code = failure_.code();
    segment::store_text(saving_.failure, failure_.message());
    if (!saving_.failing.exchange(true))
      spdlog::error("cannot save the store: {}", failure_.message());
    saving_.flushes_failed = flushes_;
    due_ = segment::Clock::now() + kRetryDelay;
  }
  saving_.flush_ended.notify();
  failure_ = {};
  changed_ = std::vector<std::uint32_t>();
  unwritten_ = std::vector<Unwritten>();
  surveyed_ = queued_ = listed_ = 0;
  stage_ = Stage::kIdle;
}

bool Saver::has_more() {
  // A shortfall may have come about since drive().
  const bool saves = stage_ != Stage::kIdle && stage_ != Stage::kCommitting;
  if (saves && is_short_of_space() &&
      (!newly_retired_.empty() || (!next_commit_.shelves.empty() && !committer_->busy()))) {
    return true;
  }
  return got_on_ || stragglers_.ended() != nullptr || should_begin() ||
         (saving_.changed() && !due_);
}

std::optional<segment::Clock::time_point> Saver::due() const {
  if (stage_ != Stage::kIdle || !due_) return brake_.due();
  return std::min(*due_, brake_.due().value_or(*due_));
}

bool Saver::may_free_space() const {
  return got_on_ || commit_frees_space_ || !next_commit_.frees.empty() || !newly_retired_.empty();
}

}  // namespace spillway::coordinator
