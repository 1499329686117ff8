#include <csignal>

#include "shm/report/figures.hpp"
#include "tests/report/live.hpp"

namespace spillway::testing {
namespace {

std::string pid_text(const Child& child) { return "pid " + std::to_string(child.pid()) + " ("; }

TEST(Notices, PrivateCopiesOfAReplacedModelGetTheirCauseAndRemedy) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "model", 10 * kMiB));
  Child holder = worker_holding(store, [](const Client& own) { return own.get("model").value(); });
  EXPECT_EQ(notices_of(store), "");
  ASSERT_OK(put_block(client, "model", 10 * kMiB, {.replace = true}));
  std::optional<View> copy = client.get("model").value();
  EXPECT_TRUE(says(
      notices_of(store),
      {"replaced or removed still take 10.0 MiB", "in use in pid " + std::to_string(holder.pid()),
       "Private copies", "take 10.0 MiB outside", "--memory 20m`"}));
  holder.kill();
  ASSERT_TRUE(eventually([&] { return store.report().on_heap.storage_used == 0; }));
  EXPECT_THAT(notices_of(store), HasSubstr("The pool has room now"));
  copy = client.get("model").value();
  EXPECT_EQ(notices_of(store), "");
}

TEST(Notices, NameTheGroupsThatAFullDiskHasTaken) {
  StoreConfig config = plain_pool(kMiB);
  config.spill.limit = 16 * kMiB;
  config.evict_when_full = true;
  const TestStore store(config);
  const Client client = store.attach();
  const Series groups{"day", 12, 0};
  for (int day = 0; day < groups.count; ++day) {
    ASSERT_OK((Series{groups[day] + "/", 4, kMiB}.put(
        client, {.level = Level::kDiskOnly, .group = groups[day]})));
  }
  EXPECT_TRUE(says(notices_of(store), {"evicted from a full disk", "' all 4, '", " more."}));
  for (int day = 0; day < groups.count; ++day) {
    const GroupReport group = group_of(store, groups[day]);
    EXPECT_GE(group.blocks + group.lost_blocks, 4U) << day;
  }
  EXPECT_THAT(status_of(store), ::testing::ContainsRegex("\nday0 +DISK_ONLY +0/4 +0% +4 "));
  ASSERT_OK(client.remove_group("day0"));
  EXPECT_THAT(store.report().lost_groups, Not(::testing::Contains("day0")));
  let_pass(store, 3600);
  EXPECT_THAT(notices_of(store), Not(HasSubstr("lost")));
}

TEST(Notices, AGroupLacksWhatItLostUntilThatIsPutAgain) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  constexpr PutOptions kOptions{.level = Level::kMemoryOnly, .group = "g", .replace = true};
  const Series blocks{"g", 4, kMiB};
  ASSERT_OK(blocks.put(client, kOptions));
  ASSERT_OK(client.create("pressure", 7 * kMiB, kInMemory));
  EXPECT_THAT(notices_of(store), HasSubstr("have lost blocks: 'g' 3 of 4."));
  ASSERT_OK(client.create("pressure", 8 * kMiB, kInMemory));
  ASSERT_OK(put_block(client, "new", 1, kOptions));
  EXPECT_EQ(figures::fraction_cached(group_of(store, "g")), 0.2);

  ASSERT_OK(blocks.put(client, kOptions));
  EXPECT_EQ(figures::fraction_cached(group_of(store, "g")), 1);
  EXPECT_EQ(group_of(store, "g").lost_blocks, 4U);
  EXPECT_THAT(notices_of(store), Not(HasSubstr("'g'")));
}

TEST(Notices, ARefusalEndsWithTheWorkerThatItBlames) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "held", 6 * kMiB, kInMemory));
  Child hoarder = worker_holding(store, [](const Client& own) { return own.get("held").value(); });
  ASSERT_FALSE(put_block(client, "next", 4 * kMiB, kInMemory));
  EXPECT_THAT(notices_of(store), HasSubstr(pid_text(hoarder)));
  hoarder.kill();
  EXPECT_TRUE(eventually([&] { return notices_of(store).empty(); }, std::chrono::seconds(30)));
  EXPECT_THAT(status_of(store), HasSubstr("Earlier   Puts refused for lack of memory: 1, "));
}

TEST(Notices, ARefusalEndsWhenRoomIsMadeOrElseAfterAMinute) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  const Series blocks{"block", 3, 3 * kMiB};
  ASSERT_FALSE(blocks.put(client, {.level = Level::kMemoryOnly, .group = "g"}));
  EXPECT_THAT(notices_of(store), HasSubstr("Puts refused"));
  ASSERT_OK(client.remove_group("g"));
  EXPECT_EQ(notices_of(store), "");

  ASSERT_FALSE(put_block(client, "huge", 9 * kMiB, kInMemory));
  EXPECT_THAT(notices_of(store), HasSubstr("Puts refused"));
  let_pass(store, 61);
  EXPECT_EQ(notices_of(store), "");
  EXPECT_THAT(store.report().last_refusal, HasSubstr("'huge'"));
}

class AStoppedWorker : public ::testing::Test {
 protected:
  void expect_it_named(const Child& worker, const std::string& what) const {
    EXPECT_TRUE(says(status_of(store_), {"Pid " + std::to_string(worker.pid()), what}));
    const auto expect_blame = [&](const std::string& message) {
      EXPECT_TRUE(says(message, {pid_text(worker), what, "continue or kill it"}));
      EXPECT_THAT(message, Not(::testing::ContainsRegex("(coordinator|disk|KILL).*pid")));
    };
    expect_blame(client_.flush().message());
    for (const char* command : {"flush", "stop"})
      expect_blame(run_spillway({command, "--store", store_.name(), "--timeout", "200ms"}).err);
  }

  static StoreConfig kept_in(const std::string& directory) {
    StoreConfig config = plain_pool(kMiB);
    config.persist = directory + "/store";
    return config;
  }

  ScratchDirectory directory_;
  TestStore store_{kept_in(directory_.path())};
  Client client_ = store_.attach({.timeout = kBrief});
};

TEST_F(AStoppedWorker, IsNamedIfItHasTheLock) {
  const Latch inside;
  const Child worker([&] {
    const Client own = store_.attach();
    stay_in_a_transaction(store_, inside);
  });
  ASSERT_TRUE(inside.wait());
  ASSERT_TRUE(stop_when(worker.pid(), [] { return true; }));
  expect_it_named(worker, "lock");
}

TEST_F(AStoppedWorker, IsNamedIfItHasALatch) {
  const Client patient = store_.attach();
  const Series promoted{"block", 2048, kKiB};
  ASSERT_OK(promoted.put(patient));
  ASSERT_OK(patient.flush());
  const Child worker([&] {
    const Client own = store_.attach();
    for (;;) ASSERT_TRUE(promoted.read_back(own));
  });
  ASSERT_TRUE(stop_when(worker.pid(), [&] {
    return std::ranges::any_of(store_.report().workers, &WorkerReport::holds_latch);
  }));
  // By itself it holds up only a save that has to repack one of those blocks.
  ASSERT_OK(patient.flush());
  ASSERT_TRUE(store_.stop_outside_the_lock(store_.coordinator_pid()));
  expect_it_named(worker, "latch");
  ::kill(store_.coordinator_pid(), SIGCONT);
}

TEST(LostBlocks, AreCountedAlikeWhenAStashDropsThemAndPutsThemAgain) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Series first{"first", 2048, kKiB};
  const Series second{"second", 3072, kKiB};
  ASSERT_OK(first.put(client, {.level = Level::kMemoryOnly, .group = "first"}));
  ASSERT_OK(second.put(client, {.level = Level::kMemoryOnly, .group = "second"}));
  EXPECT_EQ(group_of(store, "first").missing_blocks, 1024U);
  for (int index = 0; index < second.count; ++index) ASSERT_OK(client.remove(second[index]));
  ASSERT_OK(first.put(client, {.level = Level::kMemoryOnly, .group = "first", .replace = true}));
  EXPECT_EQ(group_of(store, "first").lost_blocks, 1024U);
  EXPECT_EQ(group_of(store, "first").missing_blocks, 0U);
}

}  // namespace
}  // namespace spillway::testing
