#include "shm/coordinator/admin/admin.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "tests/crash/scenario.hpp"

namespace spillway::testing {
namespace {

void must_resize(const Client& client, std::uint64_t size) {
  Status status;
  EXPECT_TRUE(eventually([&] {
    status = coordinator::resize_store(client.store(), {.memory = size});
    return status.code() != Code::kNoStore;  // Its coordinator has just been killed.
  }));
  status.throw_if_error();
  const StoreReport report = client.report().value();
  EXPECT_EQ(report.on_heap.unified, size);
  EXPECT_LE(report.on_heap.backed, size + 6 * kMiB);
}

// A view at the top, so that the shrink leaves a balloon, which the growth then takes away.
void shrink_below_a_view_and_grow(const Client& client, const Arm& arm) {
  must_resize(client, 12 * kMiB);
  must_put(client, "low", 100);
  std::optional<Writer> spacer = client.create("spacer", 11 * kMiB, kInMemory).value();
  must_put(client, "viewed", 70'000);
  std::optional<View> view = client.get("viewed").value();
  spacer.reset();
  arm();
  must_resize(client, kScenarioPool);
  EXPECT_NE(segment::Segment::open(client.store()).value()->pool(Pool::kOnHeap).ballooned, 0);
  must_resize(client, 14 * kMiB);
  EXPECT_TRUE(is_pattern(view->bytes(), view->size()));
}

void shrink_that_spills(const Client& client, const Arm& arm) {
  must_resize(client, 4 * kMiB);
  must_put(client, "cold", 3 * kMiB, {});
  must_put(client, "warm", 70'000);
  arm();
  must_resize(client, kScenarioPool);
}

const std::vector<Change> kBesideABalloon{{"low", 100, 100}, {"viewed", 70'000, 70'000}};
const std::vector<Change> kSpilledAndKept{{"cold", 3 * kMiB, 3 * kMiB}, {"warm", 70'000, 70'000}};

INSTANTIATE_TEST_SUITE_P(
    Resize, DeathAtEveryPoint,
    ::testing::Values(
        Scenario{"Ballooning", Victim::kCoordinator, shrink_below_a_view_and_grow, kBesideABalloon},
        Scenario{"Shrinking", Victim::kCoordinator, shrink_that_spills, kSpilledAndKept,
                 [](const StoreReport& report) { return report.counters.evictions; }},
        Scenario{"Asking", Victim::kWorker, shrink_that_spills, kSpilledAndKept}),
    scenario_label);

TEST(GrowingWithoutACoordinator, ADeathAtEveryPointLeavesNoMemoryUnrecorded) {
  int point = 1;
  for (bool died = true; died && !HasFailure(); ++point) {
    SCOPED_TRACE("at point " + std::to_string(point));
    coordinator::StoreConfig config = CrashStore::small_and_quick(kMiB);
    config.memory.reset();
    TestStore store(config);
    const std::uint64_t control = store.report().control_bytes;
    store.kill_coordinator();
    Child worker([&] {
      const Client client = store.attach();
      die_at_point(point);
      client.create("block", 5 * kMiB, kInMemory).status().throw_if_error();
    });
    const int status = worker.wait();
    died = status == kKilled;
    EXPECT_TRUE(died || status == 0);
    store.start_coordinator();
    EXPECT_LT(store.report().control_bytes, control + kMiB);
    must_put(store.attach(), "next", 5 * kMiB);
  }
  EXPECT_GT(point, 10);
}

}  // namespace
}  // namespace spillway::testing
