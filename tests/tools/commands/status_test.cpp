#include <unistd.h>

#include <nlohmann/json.hpp>

#include "tests/report/samples.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

std::string status_of(const TestStore& store) {
  const CommandResult result = run_spillway({"status", "--store", store.name()});
  EXPECT_EQ(result.status, 0) << result;
  return result.out;
}

TEST(Status, ShowsWhatAWorkerHolds) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("rdd_3_0", pattern(kMiB, 1)));
  ASSERT_OK(client.expect_blocks("rdd_3", 4));
  const auto view = client.get("rdd_3_0").value();
  const auto writer = client.create("unsealed", 2 * kMiB).value();
  auto task = client.start_task().value();
  const auto page = task.allocate(3 * kMiB).value();

  const std::string text = status_of(store);
  EXPECT_THAT(text,
              ContainsRegex("blocks 1.0 MiB +\\. free 2.0 MiB +\\+ unfinished or removed 2.0 MiB"));
  EXPECT_THAT(text, ContainsRegex("rdd_3 +MEMORY_AND_DISK_SER +1/4 +25% +0 +1.0 MiB"));
  EXPECT_THAT(text,
              ContainsRegex(std::to_string(getpid()) +
                            " +1 +1.0 MiB +2.0 MiB +1 +3.0 MiB +0 B +0 +attached .*tools_test"));

  const auto json =
      nlohmann::json::parse(run_spillway({"status", "--json", "--store", store.name()}).out);
  EXPECT_EQ(json["on_heap"]["execution_used"], 3 * kMiB);
  EXPECT_EQ(json["counters"]["memory_hits"], 1);
}

// With no view open, for which our fork would itself take a slot until its exec.
TEST(Status, TakesNoSlot) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const auto json =
      nlohmann::json::parse(run_spillway({"status", "--json", "--store", store.name()}).out);
  EXPECT_EQ(json["workers"].size(), 1);
}

TEST(Status, ShowsAWorkersPrivateBytes) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("large", pattern(6 * kMiB, 1)));
  const auto copy = client.get("large").value();
  EXPECT_THAT(status_of(store), ContainsRegex("PRIVATE.*\n.* 6.0 MiB +[0-9]+ +attached"));
}

TEST(Status, ShowsWhatTheDirectoryTakesAndMayTake) {
  const TestStore store(4 * kMiB);
  const StoreReport before = store.report();
  const Client client = store.attach();
  for (int i = 0; i < 20'000; ++i) ASSERT_OK(client.put(std::to_string(i), "x"));
  const StoreReport after = store.report();
  EXPECT_GT(after.control_bytes, before.control_bytes);
  EXPECT_GE(after.most_control_bytes, after.control_bytes);
  EXPECT_GE(after.most_blocks, after.blocks);
  EXPECT_LE(after.most_blocks, after.max_blocks);
  EXPECT_THAT(status_of(store), ContainsRegex("Blocks +20000; .*\nIndex .* can grow to list "));
}

TEST(Status, GivesACapAsTheMostBlocks) {
  const CommandResult result = run_spillway(
      {"run", "--memory", "4m", "--max-blocks", "100", "--", spillway_program(), "status"});
  EXPECT_THAT(result.out, HasSubstr(" to list 100 blocks\n")) << result;
}

TEST(Status, SaysWhyAPutFailed) {
  const TestStore store(4 * kMiB);
  const Status put = store.attach().put("too large", pattern(5 * kMiB, 1), {Level::kMemoryOnly});
  ASSERT_EQ(put.code(), Code::kNoMemory);
  EXPECT_THAT(status_of(store),
              ContainsRegex("Puts refused for lack of memory: 1. The latest.*too large"));
}

// Reads a data set of three times the pool in rounds, putting what is missing.
std::string status_after_epochs(std::string_view group) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const auto bytes = pattern(128 * kKiB, 1);
  for (int step = 0; step < 4 * 96; ++step) {
    const std::string name = std::to_string(step % 96);
    if (!client.get(name)) std::ignore = client.put(name, bytes, {Level::kMemoryOnly, group});
  }
  return status_of(store);
}

TEST(Status, SuggestsAGroupOnlyWhereOneIsMissing) {
  const std::string thrashing = status_after_epochs("");
  EXPECT_THAT(thrashing, HasSubstr("in one group"));
  EXPECT_THAT(thrashing, HasSubstr("Blocks dropped: 352"));
  EXPECT_THAT(status_after_epochs("samples"), Not(HasSubstr("in one group")));
}

TEST(Status, ServingWithOtherSizesSaysHowToChangeThem) {
  TestStore store(4 * kMiB);
  store.kill_coordinator();
  EXPECT_THAT(run_spillway({"serve", "--store", store.name(), "--memory", "8m"}).err,
              ContainsRegex("on-heap pool of 4.0 MiB.*of 8.0 MiB.*spillway resize"));
  EXPECT_THAT(run_spillway({"serve", "--store", store.name(), "--max-workers", "8"}).err,
              HasSubstr("which deletes its blocks"));
  store.start_coordinator();
}

TEST(Status, AnswersWithoutACoordinatorAndSaysSo) {
  TestStore store(4 * kMiB);
  store.kill_coordinator();
  EXPECT_THAT(status_of(store), HasSubstr("The coordinator is dead"));
  EXPECT_THAT(run_spillway({"stores"}).out, ContainsRegex(store.name() + " +dead "));
  store.start_coordinator();
  EXPECT_THAT(status_of(store), Not(HasSubstr("dead")));
}

TEST(Status, NamesAWorkerThatIsStoppedInsideTheLock) {
  const TestStore store(4 * kMiB);
  const Child worker([&] {
    const Client client = store.attach();
    for (;;) ASSERT_OK(client.put("block", "bytes", {.owned = true, .replace = true}));
  });
  ASSERT_TRUE(
      stop_when(worker.pid(), [&] { return store.report().lock_holder_pid == worker.pid(); }));
  EXPECT_THAT(status_of(store), ContainsRegex("Pid " + std::to_string(worker.pid()) +
                                              " \\(.*\\) is stopped and holds the lock"));
}

TEST(Status, OfNoStoreExitsWithSix) {
  for (const char* command : {"status", "top"}) {
    const CommandResult result = run_spillway({command, "--store", unique_store_name()});
    EXPECT_EQ(result.status, 6) << result;
    EXPECT_EQ(result.out, "");
  }
}

TEST(Stores, ListsServedStoresAndThoseOfRun) {
  const TestStore store(4 * kMiB);
  const CommandResult result =
      run_spillway({"run", "--memory", "6m", "--", "sh", "-c",
                    "echo $SPILLWAY_STORE; \"$0\" stores --json", spillway_program()});
  ASSERT_EQ(result.status, 0) << result;
  const std::size_t line_end = result.out.find('\n');
  std::map<std::string, std::uint64_t> pools;
  for (const auto& report : nlohmann::json::parse(result.out.substr(line_end))) {
    pools[report["store"]] = report["on_heap"]["unified"];
  }
  using ::testing::Contains, ::testing::EndsWith, ::testing::Pair;
  EXPECT_THAT(pools, Contains(Pair(EndsWith(store.name()), 4 * kMiB)));
  EXPECT_THAT(pools, Contains(Pair(EndsWith(result.out.substr(0, line_end)), 6 * kMiB)));
}

}  // namespace
}  // namespace spillway::testing
