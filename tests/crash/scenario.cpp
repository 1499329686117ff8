#include "tests/crash/scenario.hpp"

#include <algorithm>

namespace spillway::testing {

TEST_P(DeathAtEveryPoint, LeavesTheMetadataAndTheBytesRight) {
  const Scenario& scenario = GetParam();
  place_in_order(*store_.segment);
  if (scenario.prepare != nullptr) scenario.prepare(*store_.segment);
  if (scenario.victim == Victim::kCoordinator) restart_coordinator();
  const std::span slots(store_.segment->slots, store_.segment->layout.slot_count);
  const auto only_we_are_attached = [&] {
    return std::ranges::count_if(slots, [](const auto& slot) {
             return slot.state != segment::SlotState::kVacant;
           }) == 1;
  };
  int deaths = 0;
  for (bool died = true; died && !HasFailure(); deaths += died ? 1 : 0) {
    SCOPED_TRACE("at point " + std::to_string(deaths + 1));
    died = run_script(deaths + 1);
    ASSERT_TRUE(eventually(only_we_are_attached));
    ASSERT_TRUE(store_.check());
    expect_changes(died && scenario.victim == Victim::kWorker);
    ASSERT_TRUE(store_.empties(client_));
  }
  std::printf("died at %d points\n", deaths);
  EXPECT_GT(deaths, 2);
  EXPECT_GT(store_.report().counters.lock_takeovers, 0);
  EXPECT_TRUE(scenario.proof == nullptr || scenario.proof(store_.report()) > 0);
  EXPECT_TRUE(eventually([&] { return store_.report().disk.used_bytes == 0; }));
}

}  // namespace spillway::testing
