#pragma once

#include <string>

#include "shm/report/notices.hpp"
#include "tests/support/fixture.hpp"

namespace spillway::testing {

using ::testing::IsEmpty;
using ::testing::Not;

inline std::string notices_of(const TestStore& store) {
  std::string text;
  for (const std::string& notice : figures::notices(store.report())) text += notice + "\n";
  return text;
}

inline std::string status_of(const TestStore& store) {
  return run_spillway({"status", "--store", store.name()}).out;
}

inline GroupReport group_of(const TestStore& store, std::string_view name) {
  const StoreReport report = store.report();
  for (const auto* groups : {&report.groups, &report.emptied_groups}) {
    const auto found = std::ranges::find(*groups, name, &GroupReport::name);
    if (found != groups->end()) return *found;
  }
  ADD_FAILURE() << "there is no group " << name;
  return {};
}

// Sets back the times that reports go by.
inline void let_pass(const TestStore& store, std::uint64_t seconds) {
  const auto mapped = map_segment(store.name());
  const auto set_back = [](segment::Counter& time, std::uint64_t by) {
    if (time != 0) time.set(time - by);
  };
  for (segment::Period& period : mapped->control.activity.periods) set_back(period.began, seconds);
  set_back(mapped->control.activity.last_get_at, seconds);
  mapped->control.activity.clock_due = 0;

  const std::uint64_t ms = 1000 * seconds;
  segment::Statistics& statistics = mapped->control.statistics;
  for (segment::Counter* time : {&statistics.last_drop_at, &statistics.last_disk_eviction_at,
                                 &statistics.disk.last_fault_at, &statistics.disk.last_full_at}) {
    set_back(*time, ms);
  }
  for (segment::FailureCounts& tally : statistics.failures) {
    for (auto& account : tally.accounts) set_back(account.at, ms);
  }
  const auto age = [&](segment::GroupHistory& history) {
    if (history.last_loss_at != 0) history.last_loss_at = history.last_loss_at - ms;
  };
  for (auto& row : statistics.emptied_groups.rows) age(row.history);
  for (alloc::Id id = 1; id <= mapped->control.groups.high_water; ++id)
    age(mapped->groups[id].history);
}

}  // namespace spillway::testing
