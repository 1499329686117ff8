#pragma once

#include <cstdint>
#include <optional>

#include "shm/segment/sync/deadline.hpp"
#include "shm/store/eviction/disk_eviction.hpp"

namespace spillway::coordinator {

// For --when-full evict: makes room on disk by dropping the least recently used blocks there. What
// it knows is only a plan, so a successor starts afresh.
//
// Space returns late, and only in whole files, so it is never told what a drop has freed. For a
// write that waits it drops by an estimate, and is asked again if that was too little. Ahead of
// need it drops no more than has been written, or than a resize has taken off the limit.
class DiskEvictor {
 public:
  explicit DiskEvictor(const segment::Segment& segment);

  enum class Outcome : std::uint8_t { kIdle, kRunAgain, kRefuse };
  // These take the lock if they need it, and may keep it.
  // A write lacks `shortfall` bytes, and none are on their way back. Repacking could free
  // `dead_bytes`, but no pack is thin enough to be worth it.
  Result<Outcome> make_room(store::Lock& lock, std::uint64_t shortfall, std::uint64_t dead_bytes,
                            const segment::WaitLimit& wait_limit);
  // No write waits. It never refuses.
  Result<Outcome> keep_ahead(store::Lock& lock, const segment::WaitLimit& wait_limit);

 private:
  // Since writes last advanced.
  struct Stall {
    std::uint64_t used_bytes;  // At its start.
    std::uint64_t goal;        // Of its first round.
    segment::Clock::time_point since;
  };

  // Whether a write has ended since the last call.
  bool note_writes();
  std::uint64_t margin() const;
  bool is_in_vain();

  Status begin_round(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Status list_again(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Result<bool> could_free(store::Lock& lock, std::uint64_t bytes,
                          const segment::WaitLimit& wait_limit);
  Result<Outcome> drop_some(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Outcome end_round_early();

  const segment::Segment& segment_;
  const segment::DiskStatistics& disk_;
  std::uint64_t written_blocks_;
  std::uint64_t written_bytes_;
  std::uint64_t given_limit_;
  std::int64_t balance_ = 0;   // Payload written less payload dropped, since the disk had room.
  std::uint64_t to_free_ = 0;  // What is left of this round.
  std::optional<Stall> stall_;

  store::ColdOnDisk cold_;
  std::size_t next_ = 0;
  bool list_helped_ = true;
  segment::Clock::time_point list_stale_at_;
};

}  // namespace spillway::coordinator
