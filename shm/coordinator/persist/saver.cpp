#include "shm/coordinator/persist/saver.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "iouring/placement.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {
namespace {

using store::Copy;
using store::Id;
using store::kNil;

// From a change to its save. What is replaced or removed sooner is never written.
constexpr std::chrono::seconds kSaveDelay{1};
constexpr std::chrono::seconds kRetryDelay{5};
// The rest of the coordinator's work goes on between passes.
constexpr int kShardsPerPass = 4096;
// An eviction's writes wait behind these.
constexpr std::uint64_t kMostQueuedBytes = 32 * kMiB;
constexpr std::size_t kMostQueuedShards = 32768;
// With less, a commit's syncs would take much of the disk's time.
constexpr std::uint64_t kBytesWorthACommit = 256 * kMiB;
constexpr std::size_t kRecordsWorthACommit = 8 * kMiB;

}  // namespace

Saver::Saver(const segment::Segment& segment)
    : segment_(segment), saving_(segment.control.saving), pinned_(segment) {}

void Saver::connect(DiskService& disk, Committer& committer) {
  disk_ = &disk;
  committer_ = &committer;
  disk.give_up_copies_through([this](const iouring::Location& copy, std::uint32_t name_hash) {
    retire({iouring::shard_of(name_hash), copy});
  });
  disk.report_kept_writes_to(
      [this](store::Locked& locked, Id block, const iouring::WriteRequest& write) {
        unpin(locked, block, write);
      });
  disk.report_writes_to(
      [this](std::uint32_t name_hash) { look_again_at(iouring::shard_of(name_hash)); });
}

void Saver::inherit(const Inheritance& inheritance) {
  for (const RetiredCopy& copy : inheritance.retired) retire(copy);
  committer_->inherit(segment_, inheritance);
}

void Saver::retire(RetiredCopy retired) {
  retired.bytes = disk_->spill_store().size_of(retired.copy);
  unreleased_bytes_ += retired.bytes;
  retired_.emplace(retired.shard, retired);
  to_look_at_.push_back(retired.shard);
  note_pack_of(retired);
  store::mark_changed(segment_, retired.shard);
}

void Saver::take_retired(std::uint32_t shard, std::vector<RetiredCopy>& into) {
  const auto [first, end] = retired_.equal_range(shard);
  for (auto at = first; at != end; ++at) into.push_back(at->second);
  retired_.erase(first, end);
}

void Saver::note_pack_of(const RetiredCopy& retired) {
  if (disk_->spill_store().was_taken_as_thin(retired.copy.file))
    keeping_packs_.push_back(retired.shard);
}

void Saver::look_again_at(std::uint32_t shard) {
  if (retired_.contains(shard)) to_look_at_.push_back(shard);
}

Status Saver::exchange(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  got_on_ = std::exchange(unpinned_, false);
  for (const auto step : {&Saver::free_pack, &Saver::look_at_retired, &Saver::survey_next,
                          &Saver::list_next, &Saver::queue_next}) {
    for (int shards = 0; shards < kShardsPerPass && (this->*step)(lock); ++shards) {
      got_on_ = true;
      if (Status paced = lock.pace(wait_limit); !paced) return paced;
    }
  }
  return {};
}

Id Saver::read_shard(const store::Locked& locked, std::uint32_t shard) {
  store::find_in_shard(locked, shard, blocks_);
  const auto unwritten = std::ranges::find_if(
      blocks_, [&](Id id) { return locked.entry(id).copy() != Copy::kPresent; });
  return unwritten == blocks_.end() ? kNil : *unwritten;
}

// It must not be pinned, as that older record would come after this one.
void Saver::list_shard(const store::Locked& locked, std::uint32_t shard) {
  notes_.take(locked, shard, blocks_);
  notes_.add_to(next_commit_);
  take_retired(shard, next_commit_.frees);
}

// These two follow read_shard().
bool Saver::can_pin(const store::Locked& locked, bool frees_pack) const {
  const auto moving = [&](Id id) { return locked.entry(id).condition.get().moving(); };
  return pinned_.has_room(frees_pack) && std::ranges::none_of(blocks_, moving);
}

void Saver::pin(store::Locked& locked, std::uint32_t shard, bool frees_pack) {
  take_retired(shard, pinned_.add(locked, *disk_, shard, blocks_, frees_pack).frees);
}

// Its writes may be waiting for the very space that its old copies keep. The round has set room
// aside for those, and larger successors can have what is left of the reserve.
void Saver::hurry(PinnedShards::Shard& pinned) {
  iouring::SpillStore& disk = disk_->spill_store();
  std::uint64_t room = iouring::minus_or_zero(disk.limit_bytes(), disk_->stats().used_bytes);
  for (const RetiredCopy& retired : pinned.frees) room += retired.bytes;
  if (pinned.bytes > room) return;
  for (iouring::WriteRequest* write : std::exchange(pinned.unhurried, {})) disk.hurry(*write);
}

void Saver::unpin(store::Locked& locked, Id block, const iouring::WriteRequest& write) {
  const std::uint32_t shard = iouring::shard_of(segment_.keys[block].hash);
  const auto copy = write.status ? std::optional(write.location) : std::nullopt;
  // The record lists it even if the block has gone.
  if (!store::end_keeping(locked, block, copy) && copy) retire({shard, *copy});
  const PinnedShards::Shard* written = pinned_.note_written(shard, block, write);
  if (written == nullptr) return;
  if (written->outcome) {
    written->notes.add_to(next_commit_);
    std::ranges::copy(written->frees, std::back_inserter(next_commit_.frees));
    next_commit_.written_bytes += written->bytes;
    look_again_at(shard);
  } else {
    fail(written->outcome, shard);
    for (const RetiredCopy& retired : written->frees) retired_.emplace(retired.shard, retired);
  }
  pinned_.remove(shard);
  unpinned_ = true;
}

bool Saver::survey_next(store::Locked& locked) {
  if (state_ != State::kSurveying) return false;
  if (surveyed_ == changed_.size()) {
    state_ = State::kOrdering;
    return true;
  }
  if (pinned_.has(changed_[surveyed_])) return false;
  const std::uint32_t shard = changed_[surveyed_++];
  if (const Id block = read_shard(locked, shard); block != kNil) {
    unwritten_.push_back({block, shard, 0});
  } else {
    list_shard(locked, shard);
  }
  return true;
}

// The save may be held up by the very writes that wait for this space.
bool Saver::look_at_retired(store::Locked& locked) {
  if (to_look_at_.empty() || !is_listing() || !is_short_of_space()) return false;
  const std::uint32_t shard = to_look_at_.back();
  to_look_at_.pop_back();
  if (retired_.contains(shard) && !pinned_.has(shard) && read_shard(locked, shard) == kNil)
    list_shard(locked, shard);
  return true;
}

// What this writes was counted in its round of repacking, so it needs no budget.
bool Saver::free_pack(store::Locked& locked) {
  if (keeping_packs_.empty() || !is_listing()) return false;
  const std::uint32_t shard = keeping_packs_.back();
  if (retired_.contains(shard) && !pinned_.has(shard)) {
    if (read_shard(locked, shard) == kNil) {
      list_shard(locked, shard);
    } else if (can_pin(locked, true)) {
      pin(locked, shard, true);
    }
  }
  if (pinned_.has(shard)) hurry(pinned_.at(shard));
  if (retired_.contains(shard)) return false;
  keeping_packs_.pop_back();
  return true;
}

bool Saver::queue_next(store::Locked& locked) {
  if (state_ != State::kWriting || queued_ == unwritten_.size() ||
      queued_bytes_ >= kMostQueuedBytes || queued_ - listed_ >= kMostQueuedShards) {
    return false;
  }
  Unwritten& next = unwritten_[queued_++];
  read_shard(locked, next.shard);
  next.block = kNil;
  for (const Id id : blocks_) {
    const store::Condition condition = locked.entry(id).condition;
    if (condition.copy == Copy::kPresent) continue;
    next.bytes += segment_.keys[id].extent.length();
    if (condition.parked()) continue;
    store::request_copy(locked, id);
    next.block = id;
    next.was_under_way = store::is_being_written(condition);
  }
  queued_bytes_ += next.bytes;
  return true;
}

bool Saver::list_next(store::Locked& locked) {
  if (listed_ == queued_) return false;
  const Unwritten& next = unwritten_[listed_];
  if (next.block != kNil && store::is_being_written(locked.entry(next.block).condition))
    return false;
  if (pinned_.has(next.shard)) return false;
  const Id unwritten = read_shard(locked, next.shard);
  if (unwritten == kNil) {
    list_shard(locked, next.shard);
    next_commit_.written_bytes += next.bytes;
  } else if (unwritten == next.block && !next.was_under_way &&
             locked.entry(unwritten).copy() == Copy::kFailed) {
    const segment::DiskStatistics& disk = segment_.control.statistics.disk;
    fail({disk.last_write_code, segment::load_text(disk.last_error)}, next.shard);
  } else {
    if (!can_pin(locked, false) || !disk_->budget().admits(next.bytes)) return false;
    pin(locked, next.shard, false);
  }
  queued_bytes_ -= next.bytes;
  ++listed_;
  return true;
}

void Saver::fail(const Status& failure, std::uint32_t shard) {
  if (failure_.ok()) failure_ = failure;
  store::mark_changed(segment_, shard);
}

void Saver::drive() {
  collect_commit();
  if (const std::uint64_t rounds = disk_->repacker().rounds_begun();
      std::exchange(repacking_rounds_, rounds) != rounds) {
    for (const auto& [shard, retired] : retired_) note_pack_of(retired);
    for (const auto& [shard, pinned] : pinned_.all()) {
      for (const RetiredCopy& retired : pinned.frees) note_pack_of(retired);
    }
    got_on_ = true;
  }
  if (state_ == State::kOrdering) {
    // Rows are mostly taken in the order of the puts, which readers are likely to follow.
    std::ranges::sort(unwritten_, {}, &Unwritten::block);
    state_ = State::kWriting;
  }
  if (!committer_->busy()) submit_commit();
  if (state_ == State::kCommitting && !committer_->busy()) end();
  if (saving_.changed() && !due_) due_ = segment::Clock::now() + kSaveDelay;
  if (should_begin()) begin();

  if (got_on_) saving_.steps.add();
  saving_.shards_saved.set(surveyed_ - unwritten_.size() + listed_);
}

void Saver::update_budget() {
  const iouring::SpillStats& disk = disk_->stats();
  const Repacker& repacker = disk_->repacker();
  // The second has the blocks that are not to last, and those that are still being streamed.
  const std::uint64_t live =
      std::max(saving_.lasting_bytes + iouring::kFixedHeaderSize * saving_.lasting_blocks,
               disk.copy_bytes - std::min(disk.copy_bytes, unreleased_bytes_));
  const bool returning =
      (is_releasing() && !commit_failed_) || repacker.is_at_work() || disk.reclaiming;
  disk_->budget().update({.live = live,
                          .used = disk.used_bytes,
                          .being_written = disk_->bytes_being_written(),
                          .space_is_returning = returning,
                          .round_is_unfinished = !keeping_packs_.empty(),
                          .wants_repacking = repacker.wants_a_round()});
  disk_->spill_store().set_pack_size(iouring::pack_size_for(live));
}

void Saver::collect_commit() {
  const std::optional<Commit> commit = committer_->collect();
  if (!commit) return;
  got_on_ = true;
  commit_frees_space_ = false;
  commit_failed_ = !commit->outcome;
  // Their blocks that are in memory are written again.
  for (const std::uint32_t file : commit->damaged_files) disk_->spill_store().note_lost(file);
  const auto is_saved = [&](std::uint32_t shard) {
    return !commit_failed_ && !commit->withheld.contains(shard);
  };
  if (commit_failed_ && failure_.ok()) failure_ = commit->outcome;
  for (const std::uint32_t shard : commit->shards) {
    if (!is_saved(shard)) fail(commit->withheld_for, shard);
  }
  for (const RetiredCopy& retired : commit->frees) {
    if (is_saved(retired.shard)) {
      disk_->release(retired.copy);
      unreleased_bytes_ -= retired.bytes;
    } else {
      retired_.emplace(retired.shard, retired);
    }
  }
}

void Saver::submit_commit() {
  if (state_ != State::kWriting && state_ != State::kSurveying) return;
  if (state_ == State::kWriting && listed_ == unwritten_.size() && pinned_.empty()) {
    state_ = State::kCommitting;
    next_commit_.ends_save = true;  // Even with no record, it sees that the catalog is there.
  }
  if (next_commit_.shards.empty() && !next_commit_.ends_save) return;
  if (state_ == State::kCommitting || (is_short_of_space() && !next_commit_.frees.empty()) ||
      next_commit_.written_bytes >= kBytesWorthACommit ||
      next_commit_.records.size() >= kRecordsWorthACommit) {
    next_commit_.blocks = saving_.lasting_blocks;
    commit_frees_space_ = !next_commit_.frees.empty();
    committer_->submit(std::exchange(next_commit_, {}));
  }
}

bool Saver::should_begin() const {
  if (state_ != State::kIdle) return false;
  if (saving_.flushes_asked > std::max(saving_.flushes_done.load(), saving_.flushes_failed.load()))
    return true;
  if (due_ && segment::Clock::now() >= *due_) return true;
  return !keeping_packs_.empty() || (!to_look_at_.empty() && is_short_of_space());
}

void Saver::begin() {
  flushes_ = saving_.flushes_asked;  // First, so that the changes before these are all taken.
  saving_.taken_since_ms = saving_.unsaved_since_ms();
  changed_ = store::take_changed_shards(segment_);
  to_look_at_.clear();
  next_commit_ = {};
  due_.reset();
  saving_.shards_to_save.set(changed_.size());
  state_ = State::kSurveying;
  got_on_ = true;
}

void Saver::end() {
  if (failure_.ok()) {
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
  state_ = State::kIdle;
}

bool Saver::has_more() {
  // A shortfall may have come about since drive().
  if (is_listing() && is_short_of_space() &&
      (!to_look_at_.empty() || (!next_commit_.frees.empty() && !committer_->busy()))) {
    return true;
  }
  if (is_listing() && !keeping_packs_.empty() && pinned_.empty()) return true;
  return got_on_ || should_begin() || (saving_.changed() && !due_);
}

std::optional<segment::Clock::time_point> Saver::due() const {
  return state_ == State::kIdle ? due_ : std::nullopt;
}

bool Saver::is_releasing() const {
  return commit_frees_space_ || !next_commit_.frees.empty() || !to_look_at_.empty();
}

SpaceOutlook Saver::outlook() const {
  if (got_on_ || is_releasing() || disk_->has_results()) return SpaceOutlook::kComing;
  return commit_failed_ ? SpaceOutlook::kUnfreeable : SpaceOutlook::kNoneComing;
}

}  // namespace spillway::coordinator
