#include "shm/store/disk/read_batch.hpp"

#include <algorithm>
#include <vector>

#include "shm/store/disk/disk_copies.hpp"

namespace spillway::store {
namespace {

using iouring::kFrameSize;
using iouring::kFrameStride;
using iouring::kPage;

// Reading through a gap this small is cheaper than another request.
constexpr std::uint64_t kLargestGap = 16 * kKiB;
// What one frame's record can touch.
constexpr std::uint64_t kLongestRun = kFrameStride + kPage;
constexpr std::uint64_t kShortestLongRun = 256 * kKiB;
// How far the disk is kept ahead.
constexpr std::uint64_t kBytesAhead = 32 * kMiB;
constexpr std::uint64_t kDirectBytesAhead = 16 * kMiB;
constexpr std::uint64_t kBlocksAhead = 8192;

}  // namespace

bool ReadBatch::Run::take_in(const Run& next) {
  if (next.file != file || next.begin < begin || next.begin > end + kLargestGap ||
      next.end > begin + kLongestRun) {
    return false;
  }
  end = std::max(end, next.end);
  last_position = next.last_position;
  return true;
}

void ReadBatch::add(std::span<const Id> ids) {
  for (const Id id : ids) {
    const Location location = location_of(segment_, id).value_or(Location());
    blocks_.push_back({id, location});
    ++added_;
    if (location.file != 0) plan(location, segment_.keys[id].extent.length());
  }
}

void ReadBatch::plan(const Location& location, std::uint64_t block_size) {
  for (std::uint64_t frame = 0; frame < iouring::frame_count(block_size); ++frame) {
    const std::uint64_t begin = location.offset + frame * kFrameStride;
    std::uint64_t end = begin + iouring::kFixedHeaderSize + iouring::kMaxRecordName +
                        std::min(kFrameSize, block_size - frame * kFrameSize);
    if (!iouring::has_own_file(location)) end = std::min(end, location.offset + location.length);
    if (end <= begin) return;  // The row is damaged, or another block's by now.
    const Run run{location.file, iouring::round_down(begin, kPage), iouring::round_up(end, kPage),
                  added_};
    const std::uint64_t before = unstarted_.empty() ? 0 : unstarted_.back().size();
    if (!unstarted_.empty() && unstarted_.back().take_in(run)) {
      unstarted_bytes_ += unstarted_.back().size() - before;
    } else {
      unstarted_bytes_ += unstarted_.emplace_back(run).size();
    }
  }
}

bool ReadBatch::runs_low() const {
  const std::uint64_t blocks = added_ - position_;
  return blocks == 0 ||
         (blocks < kBlocksAhead && started_bytes_ + unstarted_bytes_ < kDirectBytesAhead);
}

Id ReadBatch::next() {
  const Id id = peek();
  if (id == kNil) return kNil;
  if (position_++ != 0) blocks_.pop_front();
  while (!started_.empty() && started_.front().last_position < position_) drop_first_run();
  for (; !unstarted_.empty() && unstarted_.front().last_position < position_;
       unstarted_.pop_front())
    unstarted_bytes_ -= unstarted_.front().size();
  start_runs();
  return id;
}

void ReadBatch::drop_first_run() {
  if (started_.front().is_direct) direct_->pop();
  started_bytes_ -= started_.front().size();
  started_.pop_front();
}

void ReadBatch::start_runs() {
  if (direct_ && !direct_->wants_more()) return;
  std::vector<Run> through_the_cache;
  for (; !unstarted_.empty() && started_bytes_ < kBytesAhead; unstarted_.pop_front()) {
    Run& run = unstarted_.front();
    const Start start = try_direct(run);
    if (start == Start::kLater) break;
    run.is_direct = start == Start::kDirect;
    if (!run.is_direct) through_the_cache.push_back(run);
    started_.push_back(run);
    started_bytes_ += run.size();
    unstarted_bytes_ -= run.size();
  }
  if (direct_) direct_->submit();
  read_ahead(through_the_cache);
}

ReadBatch::Start ReadBatch::try_direct(const Run& run) {
  const segment::Statistics& statistics = segment_.control.statistics;
  const bool always = statistics.disk_access.reads_are_direct != 0;
  // What was written through the page cache is likely to be there still.
  const bool if_cold = long_runs_ == LongRuns::kBypassTheCache && statistics.disk.direct != 0 &&
                       run.size() >= kShortestLongRun;
  if (!always && !if_cold) return Start::kThroughTheCache;
  if (direct_ && !direct_->empty() && !direct_->has_room(run.size())) return Start::kLater;

  iouring::SharedFile file = open(run.file, true);
  if (!file || !file->direct || (!always && iouring::is_cached(*file, run.begin + run.size() / 2)))
    return Start::kThroughTheCache;
  // A short batch does not pay for clearing much memory.
  const std::uint64_t capacity = long_runs_ == LongRuns::kBypassTheCache
                                     ? kDirectBytesAhead
                                     : std::min(kDirectBytesAhead, unstarted_bytes_);
  if (!direct_) direct_ = iouring::DirectReads::make(capacity);
  if (!direct_ || !direct_->has_room(run.size())) return Start::kThroughTheCache;
  direct_->push(std::move(file), run.begin, run.size());
  return Start::kDirect;
}

// Into the page cache the order does not matter, so more of them may turn out to be neighbours.
void ReadBatch::read_ahead(std::span<Run> runs) {
  std::ranges::sort(runs, {}, [](const Run& run) { return std::pair(run.file, run.begin); });
  iouring::SharedFile file;
  for (auto first = runs.begin(), next = first; first != runs.end(); first = next) {
    if (first == runs.begin() || std::prev(first)->file != first->file)
      file = open(first->file, segment_.control.statistics.disk_access.reads_are_direct != 0);
    for (++next; next != runs.end() && first->take_in(*next);) ++next;
    if (file) iouring::read_ahead(*file, first->begin, first->end);
  }
}

iouring::SharedFile ReadBatch::open(std::uint32_t file, bool direct) {
  if (cannot_open_) return nullptr;
  // Briefly, as each block's own read can still wait, and shows that it does.
  const segment::WaitLimit wait_limit{
      std::min<Timeout>(wait_limit_.timeout, 2 * segment::Deadline::kSlice),
      wait_limit_.interrupted};
  Result<iouring::SharedFile> opened = open_file(segment_, file, direct, wait_limit);
  cannot_open_ = opened.code() == Code::kInterrupted ||
                 (opened.code() == Code::kTimedOut && wait_limit_.timeout != Timeout::zero());
  return opened ? std::move(*opened) : nullptr;
}

bool ReadBatch::read_frame(Id id, const Location& location, const iouring::FramePlace& place,
                           std::span<std::byte> frame) {
  // Bytes that were read for another location could be those of an earlier block of this name.
  if (position_ == 0 || blocks_.front().id != id || blocks_.front().location != location)
    return false;
  while (!started_.empty() && started_.front().last_position == position_ &&
         started_.front().end < place.end()) {
    drop_first_run();
    start_runs();
  }
  if (started_.empty()) return false;
  const Run& run = started_.front();
  if (!run.is_direct || run.file != location.file || place.offset < run.begin) return false;
  const std::span<const std::byte> bytes = direct_->front();
  return place.offset - run.begin < bytes.size() &&
         iouring::copy_frame(bytes.subspan(place.offset - run.begin), place, frame);
}

}  // namespace spillway::store
