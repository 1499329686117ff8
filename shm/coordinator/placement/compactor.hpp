#pragma once

#include <deque>
#include <optional>

#include "shm/coordinator/placement/compaction_pass.hpp"
#include "shm/store/placement/obstacles.hpp"

namespace spillway::coordinator {

// Finds extents for the rows on the placement queue, in order, or refuses them. What it knows of a
// request is only a plan, so a successor just starts that request again.
class Compactor {
 public:
  explicit Compactor(const segment::Segment& segment) : segment_(segment) {}

  // Works for a short while, and says whether there is more to do at once. It needs any move
  // completed, and on success leaves none.
  Result<bool> run(store::Lock& lock, const segment::WaitLimit& wait_limit);
  // When to run it again, if it waits for something that will not ring.
  std::optional<segment::Clock::time_point> due() const { return due_; }

  // When no row waits, it is to make a hole of that size without evicting, or find that it cannot.
  void gather(Pool pool, std::uint64_t size) { hole_ = {segment::top_row(pool), pool, size}; }
  void stop_gathering(Pool pool) {
    if (hole_.pool == pool) hole_ = {};
  }
  bool is_busy(const store::Locked& locked) const {
    return current_ || first_request(locked).id != store::kNil;
  }

 private:
  struct Placement {
    Request request;
    store::ObstacleWatch watch;
    std::deque<CompactionPass> plan = {};
    bool planned = false;
    bool has_closed_stashes = false;  // In this run.
    bool may_grow = true;
    bool may_overreach = true;
    std::uint64_t overreach_to = 0;
    bool lasting_met = false;
    int plans_left = 8;  // Busy workers could spoil them for ever.
    store::Id obstacle = store::kNil;
    segment::Clock::time_point obstructed_since = {};
  };

  Request first_request(const store::Locked& locked) const;
  void take_up(store::Locked& locked);
  bool try_place(store::Locked& locked);
  Result<bool> try_to_grow(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Status make_plan(store::Lock& lock, const segment::WaitLimit& wait_limit);
  void follow_plan(store::Locked& locked);
  void await_obstacle(store::Locked& locked, store::Id id);
  void drop_plan();
  void pause(segment::Clock::duration length) { due_ = segment::Clock::now() + length; }

  const segment::Segment& segment_;
  Request hole_;
  std::optional<Placement> current_;
  std::optional<segment::Clock::time_point> due_;
};

}  // namespace spillway::coordinator
