#include "shm/client/read/resident_views.hpp"
#include "shm/report/figures.hpp"
#include "shm/report/monitor.hpp"
#include "shm/segment/layout/version.hpp"
#include "tests/report/live.hpp"

namespace spillway::testing {
namespace {

using Counts = std::array<std::uint64_t, 3>;
using Hits = std::pair<std::uint64_t, std::uint64_t>;

Counts counts(const GetCounts& gets) { return {gets.memory_hits, gets.disk_hits, gets.misses}; }
Hits hits(const GroupReport& group) { return {group.memory_hits, group.disk_hits}; }

void get_times(const Client& client, const std::string& name, int times) {
  for (int time = 0; time < times; ++time) std::ignore = client.get(name);
}

TEST(HitRate, ShowsAFallAtOnceAndForgetsWhatIsAMinuteOld) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("hot", "x"));
  get_times(client, "hot", 20'000);
  EXPECT_EQ(notices_of(store), "");

  let_pass(store, 20);
  get_times(client, "absent", 400);
  EXPECT_EQ(counts(store.report().last_minute), (Counts{20'000, 0, 400}));
  EXPECT_TRUE(says(status_of(store), {"98% from memory in the last minute; 0% in the last 10 s",
                                      "! The hit rate has fallen: 0% ", "against 100% before"}));
  let_pass(store, 41);
  EXPECT_EQ(counts(store.report().last_minute), (Counts{0, 0, 400}));
  let_pass(store, 600);
  EXPECT_TRUE(says(status_of(store), {"no gets in the last minute", "last gets, 10 min ago."}));
  EXPECT_EQ(notices_of(store), "");

  get_times(client, "hot", 3);
  EXPECT_EQ(counts(store.report().last_minute), (Counts{3, 0, 0}));
}

TEST(HitRate, CoversAMinuteOfSteadyGetsWithNoCoordinator) {
  TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("hot", "x", {.group = "g"}));
  store.kill_coordinator();
  for (int period = 0; period < 40; ++period) {
    let_pass(store, 7);
    get_times(client, "hot", 10);
  }
  EXPECT_THAT(store.report().last_minute.memory_hits, ::testing::AnyOf(80, 90));
  store.start_coordinator();
}

TEST(GroupHits, CountEveryKindOfGetFromEveryWorker) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a/memory", "x", {.group = "a"}));
  ASSERT_OK(client.put("a/disk", "x", {.level = Level::kDiskOnly, .group = "a"}));
  ASSERT_OK(client.put("b", "x", {.group = "b"}));
  ASSERT_OK(client.put("plain", "x"));
  ASSERT_OK(client.put("owned", "x", {.owned = true}));
  const Words names{"a/memory", "a/memory", "a/disk", "b", "plain", "owned", "absent"};
  constexpr std::uint64_t kWorkers = segment::kStripes + 2;
  std::vector<Client> workers;
  while (workers.size() < kWorkers) {
    const Client& worker = workers.emplace_back(store.attach());
    for (const std::string& name : names) {
      std::ignore = worker.get(name);
      std::ignore = worker.hold(name);
      std::ignore = worker.open_stream(name);
    }
    std::ignore = worker.get_many(names);
    std::ignore =
        detail::resident_views(worker, std::vector<std::string_view>(names.begin(), names.end()));
  }
  workers.clear();
  EXPECT_EQ(hits(group_of(store, "a")), Hits(10 * kWorkers, 4 * kWorkers));
  EXPECT_EQ(hits(group_of(store, "b")), Hits(5 * kWorkers, 0));
  EXPECT_EQ(hits(group_of(store, "")), Hits(10 * kWorkers, 0));
  EXPECT_EQ(counts(figures::gets_of(store.report().counters)),
            (Counts{25 * kWorkers, 4 * kWorkers, 4 * kWorkers}));
}

TEST(GroupHits, OutlastAnEmptySpellAndNeverPassToAnotherGroup) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const auto put_and_get = [&](const std::string& group, int gets) {
    ASSERT_OK(client.put(group, "x", {.group = group}));
    get_times(client, group, gets);
  };
  put_and_get("queue", 3);
  ASSERT_OK(client.remove("queue"));
  put_and_get("other", 1);
  put_and_get("queue", 2);
  EXPECT_EQ(group_of(store, "other").memory_hits, 1U);
  EXPECT_EQ(group_of(store, "queue").memory_hits, 5U);
  ASSERT_OK(client.remove_group("queue"));
  put_and_get("queue", 1);
  EXPECT_EQ(group_of(store, "queue").memory_hits, 1U);
  EXPECT_EQ(store.report().counters.memory_hits, 7U);
}

TEST(GroupHits, ReachGroupsInRowsThatAreNewerThanTheWorker) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Series groups{"g", 1000, 1};
  Child writer([&] {
    const Client own = store.attach();
    for (int index = 0; index < groups.count; ++index)
      ASSERT_OK(put_block(own, groups[index], 1, {.group = groups[index]}));
  });
  ASSERT_EQ(writer.wait(), 0);
  ASSERT_TRUE(groups.read_back(client));
  EXPECT_EQ(std::ranges::count(store.report().groups, 1U, &GroupReport::memory_hits), groups.count);
}

TEST(GroupHits, AndEachWorkersReadsStayInTheTotalsThroughAnUpgrade) {
  const TestStore store(kMiB);
  for (int group = 0; group < 6; ++group) {
    const Client client = store.attach();
    const std::string name = std::to_string(group);
    ASSERT_OK(client.put(name, "abc", {group < 4 ? Level::kMemoryOnly : Level::kDiskOnly, name}));
    get_times(client, name, 2);
  }
  // As a later release would read it.
  const StoreReport upgraded = report_after_upgrade(store.name());
  EXPECT_EQ(counts(figures::gets_of(upgraded.counters)), (Counts{8, 4, 0}));
  const DiskReport& disk = upgraded.disk;
  EXPECT_EQ((Counts{disk.restored_blocks, disk.restored_bytes, disk.restore_latency.count}),
            (Counts{4, 12, 4}));
}

}  // namespace
}  // namespace spillway::testing
