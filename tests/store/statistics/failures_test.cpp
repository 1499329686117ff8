#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "shm/report/metrics.hpp"
#include "tests/report/live.hpp"
#include "tests/support/tamper.hpp"

// What an operator can tell from a report alone.
namespace spillway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

Words tallies_of(const StoreReport& report) {
  Words tallies;
  for (const FailureReport& failure : report.failures)
    tallies.push_back(failure.operation + " " + failure.reason + " " +
                      std::to_string(failure.count));
  return tallies;
}

std::string pid_of(const Child& worker) { return "pid " + std::to_string(worker.pid()) + " ("; }

Child worker_viewing(const TestStore& store, const Series& blocks) {
  return worker_holding(store, [&](const Client& client) {
    EXPECT_OK(blocks.put(client));
    std::vector<View> views(blocks.count);
    for (int i = 0; i < blocks.count; ++i) views[i] = client.get(blocks[i]).value();
    return views;
  });
}

TEST(Failures, EveryWayToPutCountsOnceAtTheLimitOnBlocks) {
  StoreConfig config = plain_pool(8 * kMiB);
  config.max_blocks = 2;
  const TestStore store(config);
  const Client client = store.attach();
  ASSERT_OK((Series{"kept", 2, 100}.put(client)));
  const std::vector<NamedBytes> batch{{"a", {}}, {"b", {}}};
  const auto never = [](Claim) { return Result<View>(View()); };
  for (const Status& refused :
       {client.put("small", "x"), put_block(client, "large", kMiB),
        client.create("created", 1).status(), client.create_stream("streamed").status(),
        client.put_many(batch).at(1), client.get_or_compute("computed", never).status()}) {
    EXPECT_TRUE(fails_with(refused, Code::kNoSpace, {"--max-blocks"}));
  }
  const StoreReport report = store.report();
  EXPECT_THAT(tallies_of(report), ElementsAre("put limit 7"));
  EXPECT_EQ(report.counters.refusals, 7U);
  EXPECT_EQ(report.failures[0].pid, getpid());
  EXPECT_THAT(report.last_refusal, HasSubstr("--max-blocks"));
  EXPECT_THAT(report::to_metrics(report),
              HasSubstr("spillway_failures_total{operation=\"put\",reason=\"limit\"} 7\n"));
}

TEST(Failures, AFullDiskShowsInStatusTheJsonAndTheLog) {
  const Served served({"--memory", "4m", "--spill-limit", "4m"});
  const Client client = served.attach();
  EXPECT_EQ((Series{"spilled", 64, kMiB}.put(client).code()), Code::kNoSpace);
  EXPECT_EQ(put_block(client, "direct", 8 * kMiB, kOnDisk).code(), Code::kNoSpace);
  EXPECT_TRUE(says(served.run({"status"}).out,
                   {"Puts refused for lack of disk space: 2", "--spill-limit", "2 refused"}));
  const auto failure = nlohmann::json::parse(served.run({"status", "--json"}).out)["failures"][0];
  EXPECT_EQ(failure["reason"], "disk_full");
  EXPECT_EQ(failure["count"], 2);
  EXPECT_TRUE(eventually([&] {
    return static_cast<bool>(says(served.server.err(), {"put refused (disk_full) in pid"}));
  }));
}

TEST(Failures, WhatIsTheCallersAffairOrIsRecoveredFromDoesNotCount) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "goes to disk", 6 * kMiB));
  EXPECT_TRUE(reads_back(client, "goes to disk", 6 * kMiB));
  EXPECT_EQ(client.put("goes to disk", "x").code(), Code::kAlreadyExists);
  EXPECT_EQ(client.put("", "x").code(), Code::kInvalidArgument);
  EXPECT_EQ(client.get("missing").code(), Code::kNotFound);
  EXPECT_EQ(client.get("missing", {.wait = Timeout(1)}).code(), Code::kTimedOut);
  EXPECT_EQ(client.get_many(Words{"x", "y"}, {.wait = Timeout(1)}).at(1).code(), Code::kTimedOut);
  EXPECT_THAT(tallies_of(store.report()), IsEmpty());
  EXPECT_EQ(notices_of(store), "");
}

TEST(Failures, ARefusalNamesTheWorkerThatPinsTheMostBytes) {
  const TestStore store(8 * kMiB);
  const Child many = worker_viewing(store, {"small", 40, 4 * kKiB});
  const Child most = worker_viewing(store, {"large", 3, 2 * kMiB});
  const Client client = store.attach();
  const Words blame{pid_of(most), "holds the most, 6.0 MiB"};
  EXPECT_TRUE(fails_with(put_block(client, "next", 4 * kMiB, kInMemory), Code::kNoMemory, blame));
  EXPECT_TRUE(fails_with(client.start_task()->allocate(4 * kMiB), Code::kNoMemory, blame));
  EXPECT_TRUE(says(notices_of(store), blame));

  const StoreReport report = store.report();
  EXPECT_THAT(tallies_of(report), UnorderedElementsAre("put no_memory 1", "task no_memory 1"));
  EXPECT_EQ(report.workers.at(0).pinned_bytes, 160 * kKiB);
  EXPECT_EQ(report.workers.at(1).pinned_bytes, 6 * kMiB);
  EXPECT_THAT(
      run_spillway({"status", "--store", store.name()}).out,
      ::testing::ContainsRegex("COMMAND\n *" + std::to_string(most.pid()) + " +3 +6.0 MiB"));
}

TEST(Failures, ATaskThatTimesOutNamesTheOneThatHasItsShare) {
  const TestStore store(8 * kMiB);
  const Child greedy = worker_holding(store, [](const Client& client) {
    Task task = client.start_task().value();
    EXPECT_EQ(task.reserve_up_to(8 * kMiB).value(), 8 * kMiB);
    return task;
  });
  const Words blame{"other tasks hold 8.0 MiB of 8.0 MiB", pid_of(greedy)};
  EXPECT_TRUE(fails_with(store.attach().start_task()->allocate(kMiB, {.wait = kBrief}),
                         Code::kTimedOut, blame));
  EXPECT_THAT(tallies_of(store.report()), ElementsAre("task timeout 1"));
  EXPECT_TRUE(says(notices_of(store), blame));
}

TEST(Failures, ATimeoutAtTheLockIsCountedWithoutIt) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach({.timeout = kBrief});
  const Latch inside;
  const Child stuck([&] {
    const Client own = store.attach();
    stay_in_a_transaction(store, inside);
  });
  ASSERT_TRUE(inside.wait());
  EXPECT_EQ(client.put("block", "x").code(), Code::kTimedOut);
  EXPECT_EQ(client.remove("block").code(), Code::kTimedOut);
  EXPECT_THAT(tallies_of(store.report()), UnorderedElementsAre("put timeout 1", "other timeout 1"));
}

TEST(Failures, APutThatNeedsAStoppedOrDeadCoordinatorSaysWhich) {
  TestStore store(4 * kMiB);
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  EXPECT_TRUE(eventually([&] { return store.report().coordinator_stopped; }));
  EXPECT_THAT(notices_of(store), HasSubstr("is stopped by a signal"));
  store.kill_coordinator();
  EXPECT_EQ(store.attach({.timeout = kBrief}).put("new", "x", kOnDisk).code(), Code::kTimedOut);
  EXPECT_TRUE(says(notices_of(store), {"Puts failed by timeout: 1", "which is down"}));
  store.start_coordinator();
}

TEST(Failures, AWorkerTooManyIsCounted) {
  StoreConfig config = plain_pool(kMiB);
  config.max_workers = 1;
  const TestStore store(config);
  const Client only = store.attach();
  EXPECT_EQ(Client::attach(store.name()).code(), Code::kNoSpace);
  EXPECT_TRUE(says(notices_of(store), {"Other calls failed at a limit: 1", "--max-workers"}));
}

TEST(Failures, ManyWorkersLoseNoCountAndTearNoMessage) {
  const TestStore store(kMiB);
  std::vector<Child> workers;
  workers.reserve(3);
  for (const char letter : {'a', 'b', 'c'}) {
    workers.emplace_back([&] {
      const Client client = store.attach();
      for (int i = 0; i < 2000; ++i)
        ASSERT_FALSE(client.create(std::string(200, letter), 2 * kMiB, kInMemory));
    });
  }
  EXPECT_TRUE(eventually([&] {
    const StoreReport report = store.report();
    if (report.failures.empty()) return false;
    EXPECT_THAT(report.last_refusal, ::testing::ContainsRegex("^$|'(a+|b+|c+)[.']"));
    return report.failures[0].count == 6000;
  }));
  for (Child& worker : workers) EXPECT_EQ(worker.wait(), 0);
}

TEST(Failures, ANoticeGivesItsAge) {
  const TestStore store(kMiB);
  ASSERT_FALSE(store.attach().create("huge", 2 * kMiB, kInMemory));
  let_pass(store, 20);
  EXPECT_THAT(notices_of(store), ::testing::ContainsRegex("The latest [2-5][0-9] s ago, in pid"));
  let_pass(store, std::uint64_t{5} * 3600);
  EXPECT_THAT(status_of(store), HasSubstr("the latest 5 h ago"));
}

TEST(Failures, AStoreWithADamagedLevelStillHasAReport) {
  const TestStore store(kMiB);
  ASSERT_OK(store.attach().put("block", "x"));
  const auto mapped = map_segment(store.name());
  auto& level = mapped->groups[segment::kUngrouped].level;
  const Level was = level;
  Tamper::set(level, static_cast<Level>(200));
  EXPECT_THAT(to_json(store.report()), HasSubstr(R"("level":"NONE")"));
  Tamper::set(level, was);
}

TEST(Losses, StandBesideTheirGroupAndNameOneThatIsGone) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  ASSERT_OK((Series{"rdd_1_", 8, kMiB}.put(client, kInMemory)));
  ASSERT_OK(client.create("pressure", 6 * kMiB, kInMemory));
  EXPECT_THAT(status_of(store),
              ::testing::ContainsRegex("LOST.*\nrdd_1 +MEMORY_ONLY +2/8 +25% +6 "));
  ASSERT_OK(client.create("pressure", 8 * kMiB, kInMemory));
  EXPECT_TRUE(says(notices_of(store), {"Blocks dropped: 8", " ago.", "'rdd_1' all 8."}));

  ASSERT_OK(put_block(client, "rdd_1_0", kMiB));
  EXPECT_THAT(store.report().lost_groups, IsEmpty());
  EXPECT_EQ(store.report().groups.at(0).lost_blocks, 8U);
}

}  // namespace
}  // namespace spillway::testing
