#pragma once

#include <array>
#include <functional>

#include "shm/coordinator/sizing/pool_sizer.hpp"
#include "shm/store/sizing/pool_size.hpp"

namespace spillway::coordinator {

// Answers requests to resize, and watches the machine for the pools that size themselves.
class Sizer {
 public:
  Sizer(const segment::Segment& segment, Compactor& compactor, DiskService& disk,
        std::function<std::int64_t()> spare_memory);

  // Before the store is served, so that its first worker finds the ceilings.
  Status start(store::Lock& lock);
  // Works for a short while, and says whether there is more to do at once.
  Result<bool> run(store::Lock& lock, const segment::WaitLimit& wait_limit);
  std::optional<segment::Clock::time_point> due() const;
  void note_workers_death() { may_have_strays_ = segment_.control.workers_have_backed; }

 private:
  bool has_self_sizing_pool() const;
  Status watch_machine(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Result<bool> serve_request(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Status require_fit(const store::ResizeRequest& request) const;
  void answer(store::Locked& locked, const store::ResizeRequest& request, const Status& outcome);

  const segment::Segment& segment_;
  DiskService& disk_;
  std::function<std::int64_t()> spare_memory_;
  std::array<PoolSizer, 2> pools_;
  std::array<std::uint64_t, 2> promised_{};
  std::uint64_t checked_request_ = 0;
  segment::Clock::time_point next_look_;
  bool may_have_strays_ = false;
};

}  // namespace spillway::coordinator
