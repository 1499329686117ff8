#include "shm/store/eviction/disk_evictor.hpp"

#include <algorithm>
#include <utility>

#include "iouring/format/location.hpp"
#include "iouring/format/page.hpp"

namespace spillway::coordinator {
namespace {

using iouring::minus_or_zero;

// The rest of the coordinator's work goes on between passes.
constexpr std::size_t kDropsPerPass = 8192;

std::uint64_t space_of(const store::Locked& locked, store::Id id) {
  if (const std::uint64_t length = locked.entry(id).disk_length; length != 0) return length;
  const std::uint64_t size = locked.segment.keys[id].extent.length();  // It has a file of its own.
  return alloc::round_up(size, alloc::kPageSize) +
         (size / iouring::kFrameSize + 1) * alloc::kPageSize;
}

Status hold_lock(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  return lock.held() ? Status() : lock.acquire(wait_limit);
}

}  // namespace

DiskEvictor::DiskEvictor(const segment::Segment& segment)
    : segment_(segment),
      disk_(segment.control.statistics.disk),
      written_blocks_(disk_.writes.blocks),
      written_bytes_(disk_.writes.bytes),
      given_limit_(disk_.given_limit) {}

bool DiskEvictor::note_writes() {
  const std::uint64_t blocks = disk_.writes.blocks;
  const std::uint64_t bytes = disk_.writes.bytes;
  if (blocks == written_blocks_ && bytes == written_bytes_) return false;
  balance_ += static_cast<std::int64_t>(bytes - written_bytes_);
  written_blocks_ = blocks;
  written_bytes_ = bytes;
  stall_.reset();
  return true;
}

// Four packs: the reserve, the one that is dying, and room to write in. Of what is used, too, since
// a volume can be full well below the limit.
std::uint64_t DiskEvictor::margin() const {
  const std::uint64_t size = std::min<std::uint64_t>(disk_.limit_bytes, disk_.used_bytes);
  return std::min(size / 16, 256 * kMiB);
}

// Space has come back and the write still lacks room: a quota, or another program takes it all. The
// cache must not drain away into that. A stream can use only one directory's share of what is
// freed.
bool DiskEvictor::is_in_vain() {
  constexpr std::chrono::seconds kUntilAnotherTry(10);
  if (!stall_) return false;
  // Small blocks are written in batches, which fail as a whole.
  const std::uint64_t enough = 2 * std::max(stall_->goal, 2 * iouring::kFrameSize) *
                               segment_.preamble.spill_directories().size();
  if (minus_or_zero(stall_->used_bytes, disk_.used_bytes) < enough) return false;
  if (segment::Clock::now() >= stall_->since + kUntilAnotherTry) stall_.reset();
  return stall_.has_value();
}

Result<DiskEvictor::Outcome> DiskEvictor::make_room(store::Lock& lock, std::uint64_t shortfall,
                                                    std::uint64_t dead_bytes,
                                                    const segment::WaitLimit& wait_limit) {
  // The blocks just written can be dropped once the next pass has entered their copies.
  if (note_writes()) return Outcome::kRunAgain;
  if (to_free_ != 0) return drop_some(lock, wait_limit);
  if (is_in_vain()) return Outcome::kRefuse;

  // The shortfall counts from no room at all, and a limit may have fallen below what is used.
  const std::uint64_t need = shortfall + minus_or_zero(disk_.used_bytes, disk_.limit_bytes);
  if (need > disk_.used_bytes) return Outcome::kRefuse;
  // With so much waste, repacking is failing, and more drops would free nothing either.
  if (dead_bytes > need + disk_.used_bytes / 3) return Outcome::kRefuse;
  if (Status begun = begin_round(lock, wait_limit); !begun) return begun;
  const Result<bool> possible =
      could_free(lock, std::max<std::uint64_t>(minus_or_zero(need, dead_bytes), 1), wait_limit);
  if (!possible) return possible.status();
  if (!*possible) return Outcome::kRefuse;
  to_free_ = need + margin();
  if (!stall_ || to_free_ > 2 * stall_->goal)  // Or a far larger write has taken the first's place.
    stall_ = {disk_.used_bytes, to_free_, segment::Clock::now()};
  return drop_some(lock, wait_limit);
}

Result<DiskEvictor::Outcome> DiskEvictor::keep_ahead(store::Lock& lock,
                                                     const segment::WaitLimit& wait_limit) {
  const bool wrote = note_writes();
  const std::uint64_t last_limit = std::exchange(given_limit_, disk_.given_limit);
  if (given_limit_ != last_limit && given_limit_ != 0 && disk_.used_bytes > given_limit_) {
    if (Status begun = begin_round(lock, wait_limit); !begun) return begun;
    to_free_ = minus_or_zero(disk_.used_bytes, given_limit_) + margin();
  }
  if (to_free_ != 0) return drop_some(lock, wait_limit);
  const std::uint64_t excess = minus_or_zero(disk_.used_bytes + margin(), disk_.limit_bytes);
  if (excess == 0) balance_ = 0;
  if (!wrote || balance_ <= static_cast<std::int64_t>(margin() / 4)) return Outcome::kIdle;
  if (Status begun = begin_round(lock, wait_limit); !begun) return begun;
  to_free_ = std::min(excess, static_cast<std::uint64_t>(balance_));
  return drop_some(lock, wait_limit);
}

// A list lacks the blocks that have reached the disk since it was made, which can be colder than
// some in it. So it is kept only where making one is costly, and not for long.
Status DiskEvictor::begin_round(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  constexpr store::Id kFewRows = 32768;
  if (Status held = hold_lock(lock, wait_limit); !held) return held;
  list_helped_ = true;
  const bool keep = lock.control.blocks.high_water > kFewRows && !cold_.complete &&
                    segment::Clock::now() < list_stale_at_;
  return keep ? Status() : list_again(lock, wait_limit);
}

// Its length grows with the directory, so each drop pays for a look at a fixed number of rows.
Status DiskEvictor::list_again(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  const std::size_t rows = lock.control.blocks.high_water;
  const std::size_t usual = std::min<std::size_t>(rows / 32 + 256, 1U << 18U);
  const std::size_t wanted = list_helped_ ? usual : std::max(usual, 4 * cold_.ids.size());
  Result<store::ColdOnDisk> listed = store::list_cold_on_disk(lock, wanted, wait_limit);
  if (!listed) return listed.status();
  cold_ = std::move(*listed);
  next_ = 0;
  list_helped_ = false;
  list_stale_at_ = segment::Clock::now() + std::chrono::microseconds(rows);
  return {};
}

Result<bool> DiskEvictor::could_free(store::Lock& lock, std::uint64_t bytes,
                                     const segment::WaitLimit& wait_limit) {
  for (;;) {
    std::uint64_t found = 0;
    for (const store::Id id : std::span(cold_.ids).subspan(next_)) {
      if (store::can_evict_from_disk(lock, cold_, id)) found += space_of(lock, id);
      if (found >= bytes) return true;
      if (Status paced = lock.pace(wait_limit); !paced) return paced;
    }
    if (cold_.complete) return false;
    list_helped_ = next_ != 0;
    if (Status listed = list_again(lock, wait_limit); !listed) return listed;
  }
}

Result<DiskEvictor::Outcome> DiskEvictor::drop_some(store::Lock& lock,
                                                    const segment::WaitLimit& wait_limit) {
  if (Status held = hold_lock(lock, wait_limit); !held) return held;
  for (std::size_t left = kDropsPerPass; left > 0 && to_free_ != 0; --left) {
    if (next_ == cold_.ids.size()) {
      if (cold_.complete) return end_round_early();
      if (Status listed = list_again(lock, wait_limit); !listed) return listed;
      continue;
    }
    if (const store::Id id = cold_.ids[next_]; store::can_evict_from_disk(lock, cold_, id)) {
      const std::uint64_t bytes = space_of(lock, id);
      // The margin alone is not worth a block that exceeds it.
      if (to_free_ <= margin() && bytes > margin()) return end_round_early();
      const auto payload = static_cast<std::int64_t>(segment_.keys[id].extent.length());
      if (store::evict_from_disk(lock, id)) {
        to_free_ = minus_or_zero(to_free_, bytes);
        balance_ -= payload;
        list_helped_ = true;
      }
    }
    ++next_;
    if (Status paced = lock.pace(wait_limit); !paced) return paced;
  }
  return Outcome::kRunAgain;
}

DiskEvictor::Outcome DiskEvictor::end_round_early() {
  to_free_ = 0;
  balance_ = std::min<std::int64_t>(balance_, 0);
  return Outcome::kRunAgain;
}

}  // namespace spillway::coordinator
