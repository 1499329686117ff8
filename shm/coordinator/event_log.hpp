#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shm/segment/sync/deadline.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Turns the events and failures that workers leave in the segment into log lines, at most once a
// second.
class EventLog {
 public:
  // Asks workers for the events that the log level would show.
  explicit EventLog(const segment::Segment& segment);

  // `now` is for the last call, which must leave nothing behind.
  void collect(store::Locked& locked, bool now = false);
  // Without the lock, as a log may be slow.
  void write();
  // When collect() has something to do, if it has.
  std::optional<segment::Clock::time_point> due() const;

 private:
  const segment::Segment& segment_;
  segment::Clock::time_point next_;
  std::vector<std::pair<std::size_t, std::string>> lines_;  // With the kind of each.
  bool failures_are_due_ = false;
};

}  // namespace spillway::coordinator
