#pragma once

#include <optional>

#include "shm/coordinator/disk/disk_service.hpp"
#include "shm/coordinator/placement/compactor.hpp"
#include "shm/coordinator/sizing/shrinker.hpp"

namespace spillway::coordinator {

// Brings one pool to its size, and backs as much of it as should be. All that it keeps is a plan,
// so a successor carries on from the metadata.
class PoolSizer {
 public:
  using Clock = segment::Clock;

  PoolSizer(const segment::Segment& segment, Pool pool, Compactor& compactor,
            const DiskService& disk)
      : segment_(segment), pool_(pool), compactor_(compactor), disk_(disk), shrinker_(pool) {}

  // With what the machine can spare just now.
  void follow_machine(std::int64_t spare);
  // Forgets what has held it up, as its size has changed.
  void start_afresh();
  // Works for a short while, and says whether there is more to do at once. It gives back none of
  // `promised`, which is what a request still under way needs backed.
  Result<bool> run(store::Lock& lock, std::uint64_t promised, const segment::WaitLimit& wait_limit);
  std::optional<Clock::time_point> due() const { return due_; }
  // It has its size and no more memory than that, or is held up.
  bool is_steady() const { return is_steady_; }

 private:
  // Memory that is to go back.
  struct Surplus {
    std::uint64_t keep;
    bool is_over_size;  // If not, it only lies idle, and is worth less effort.
    std::uint64_t least_hole;
    bool has_gathered = false;
    std::uint64_t moved_before = 0;
  };

  Result<bool> shrink(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Result<bool> back_ahead(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Result<bool> join_pieces(store::Lock& lock, const segment::WaitLimit& wait_limit);
  void forget_surplus();
  void look_for_surplus(std::uint64_t promised);
  Result<bool> give_back(store::Lock& lock, const segment::WaitLimit& wait_limit);
  void gather_or_give_up(std::uint64_t excess);
  void come_back_at(Clock::time_point time) { due_ = std::min(due_.value_or(time), time); }
  std::uint64_t backed() const;
  std::uint64_t limit() const;

  const segment::Segment& segment_;
  const Pool pool_;
  Compactor& compactor_;
  const DiskService& disk_;
  Shrinker shrinker_;
  std::uint64_t ceiling_ = 0;
  std::uint64_t ballooned_ = 0;  // Before the last step of joining.
  std::optional<Surplus> surplus_;
  bool is_evicting_ = false;
  bool is_steady_ = false;
  std::optional<Clock::time_point> due_;
  std::optional<Clock::time_point> held_up_since_;
  Clock::time_point next_eviction_;
  Clock::time_point next_growth_;
  Clock::time_point next_release_;
  Clock::time_point next_idle_check_;
  Clock::time_point next_gathering_;
  int failed_gatherings_ = 0;
};

}  // namespace spillway::coordinator
