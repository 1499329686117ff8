#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <tuple>

#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

Child worker_inside_the_lock(const TestStore& store) {
  const Latch inside;
  Child worker([&] {
    const Client client = store.attach();
    stay_in_a_transaction(store, inside);
  });
  EXPECT_TRUE(inside.wait());
  return worker;
}

TEST(LockHolder, IfKilledIsRolledBackAndThoseWhoWaitedGoOn) {
  for (const bool with_coordinator : {true, false}) {
    TestStore store(4 * kMiB);
    if (!with_coordinator) store.kill_coordinator();
    Child holder = worker_inside_the_lock(store);
    // The coordinator may have been killed inside the lock too.
    const std::uint64_t takeovers = store.report().counters.lock_takeovers;
    Child waiter([&] { EXPECT_OK(put_block(store.attach(), "next", kMiB)); });
    ASSERT_TRUE(eventually([&] { return store.report().workers.size() == 2; }));

    holder.kill();
    EXPECT_EQ(waiter.wait(), 0);
    EXPECT_EQ(store.report().on_heap.storage_used, kMiB);
    EXPECT_EQ(store.report().counters.lock_takeovers, takeovers + 1);
  }
}

TEST(LockHolder, IfStoppedIsNamedByEveryWriteWhileGetsAndStatusGoOn) {
  const TestStore store(4 * kMiB);
  ASSERT_OK(put_block(store.attach(), "there", kMiB));
  const Client client = store.attach({.timeout = kBrief});
  Child holder = worker_inside_the_lock(store);
  kill(holder.pid(), SIGSTOP);

  const Words named{"pid " + std::to_string(holder.pid()), "store_system", "stopped"};
  EXPECT_TRUE(fails_with(client.put("new", "bytes"), Code::kTimedOut, named));
  EXPECT_TRUE(fails_with(client.remove("there"), Code::kTimedOut, named));
  EXPECT_TRUE(fails_with(client.start_task(), Code::kTimedOut, named));
  EXPECT_TRUE(reads_back(client, "there", kMiB));
  EXPECT_TRUE(reads_back(store.attach(), "there", kMiB));
  EXPECT_TRUE(fails_with(client.get("absent"), Code::kNotFound));
  EXPECT_EQ(client.list()->size(), 1U);
  const CommandResult status = run_spillway({"status", "--json", "--store", store.name()});
  EXPECT_THAT(status.out,
              ::testing::ContainsRegex("lock_holder_pid\": ?" + std::to_string(holder.pid())))
      << status;

  holder.kill();
  EXPECT_OK(store.attach().put("new", "bytes"));
}

TEST(LockHolder, IfStoppedKeepsNoDestructorWaitingAndWhatTheyLeftIsCleanedUp) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach({.timeout = kForever});
  ASSERT_OK(put_block(client, "removed", kMiB));
  std::optional view = client.get("removed").value();
  ASSERT_OK(client.remove("removed"));
  std::optional writer = client.create("unsealed", kMiB).value();
  std::optional task = client.start_task().value();
  std::optional page = task->allocate(kMiB).value();
  Child holder = worker_inside_the_lock(store);
  kill(holder.pid(), SIGSTOP);

  view.reset();
  writer.reset();
  page.reset();
  task.reset();
  holder.kill();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.free == 8 * kMiB; }));
}

TEST(LockHolder, IfStoppedDoesNotKeepTheStoreFromBeingStopped) {
  TestStore store(4 * kMiB);
  store.skip_final_check();
  const Child holder = worker_inside_the_lock(store);
  kill(holder.pid(), SIGSTOP);
  EXPECT_EQ(run_spillway({"stop", "--store", store.name()}).status, 0);
  EXPECT_FALSE(fs::exists(segment_path(store.name())));
}

TEST(DeadWorker, GivesBackAllThatItHeldUnasked) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  const Series pinned{"pinned", 3, kMiB};
  ASSERT_OK(pinned.put(client, kInMemory));
  Child worker = worker_holding(store, [&](const Client& own) {
    Task task = own.start_task().value();
    EXPECT_EQ(task.reserve_up_to(kMiB).value(), kMiB);
    Page page = task.allocate(kMiB).value();
    StreamWriter streaming = own.create_stream("streaming", kOnDisk).value();
    EXPECT_OK(streaming.write(pattern(3 * kMiB, 1)));
    EXPECT_OK(put_block(own, "owned", kMiB, {.owned = true}));
    return std::tuple(own.get(pinned[0]).value(), own.hold(pinned[1]).value(),
                      own.get(pinned[2]).value(), own.create("unsealed", kMiB).value(),
                      std::move(streaming), std::move(task), std::move(page));
  });
  ASSERT_OK(client.remove(pinned[2]));
  ASSERT_EQ(store.report().on_heap.free, 9 * kMiB);
  ASSERT_TRUE(fails_with(client.put("unsealed", ""), Code::kAlreadyExists));

  worker.kill();
  ASSERT_TRUE(eventually([&] { return store.report().counters.reaped_workers == 1; }));
  EXPECT_EQ(store.report().on_heap.free, 14 * kMiB);
  EXPECT_EQ(store.report().on_heap.active_tasks, 0U);
  EXPECT_TRUE(eventually([&] { return spill_files(store.report().disk.directories[0]).empty(); }));
  EXPECT_OK(put_block(client, "unsealed", 16 * kMiB, kInMemory));  // Which evicts the pinned.
  EXPECT_OK(client.put("streaming", ""));
}

TEST(DeadWorker, WakesATaskThatWaitsForItsMemory) {
  const TestStore store(8 * kMiB);
  Child hoarder = worker_holding(store, [](const Client& own) {
    Task task = own.start_task().value();
    EXPECT_EQ(task.reserve_up_to(8 * kMiB).value(), 8 * kMiB);
    return task;
  });
  Child waiter([&] { EXPECT_OK(store.attach().start_task()->allocate(2 * kMiB)); });
  ASSERT_TRUE(workers_wait_for(store, "memory"));
  hoarder.kill();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST(DeadWorker, ThatWaitedForABlockDoesNotKeepOtherWaitersAsleep) {
  const TestStore store(4 * kMiB);
  std::vector<Child> waiters;
  waiters.reserve(4);
  for (int i = 0; i < 4; ++i) {
    waiters.emplace_back(
        [&] { EXPECT_EQ(store.attach().get("late", {.wait = kDefaultTimeout})->text(), "here"); });
    ASSERT_TRUE(workers_wait_for(store, "block", i + 1));
  }
  waiters[0].kill();
  ASSERT_TRUE(store.stop_outside_the_lock(waiters[2].pid()));
  ASSERT_OK(store.attach().put("late", "here"));
  EXPECT_EQ(waiters[1].wait(), 0);
  EXPECT_EQ(waiters[3].wait(), 0);
}

TEST(DeadWorker, ThatWaitedForTheDiskLeavesNoTransferOrFileBehind) {
  const SharedFaults faults;
  StoreConfig config = plain_pool(4 * kMiB);
  config.spill.wrap_device = faults.wrapper();
  const TestStore store(config);
  const Client client = store.attach();
  const Series kept{"kept", 6, kMiB};
  ASSERT_OK(kept.put(client));
  ASSERT_OK(put_block(client, "large", 6 * kMiB));
  ASSERT_TRUE(disk_comes_to_rest(store));

  const std::vector<std::function<void(const Client&)>> calls{
      [](const Client& own) { (void)put_block(own, "cut short", 6 * kMiB); },
      [](const Client& own) { (void)put_block(own, "cut short", 100, kOnDisk); }};
  for (const auto& call : calls) {
    faults->stall_writes = true;
    Child worker([&] { call(store.attach()); });
    ASSERT_TRUE(workers_wait_for(store, "disk"));
    ASSERT_TRUE(eventually([&] { return faults->held > 0; }));
    worker.kill();
    ASSERT_TRUE(eventually([&] { return store.report().workers.size() == 1; }));
    faults->stall_writes = false;
    EXPECT_TRUE(reads_back(client, "large", 6 * kMiB));
  }
  EXPECT_FALSE(client.contains("cut short"));
  EXPECT_TRUE(kept.read_back(client));
  ASSERT_OK(kept.remove(client));
  ASSERT_OK(client.remove("large"));
  EXPECT_TRUE(eventually([&] { return disk_use(store.report().disk.directories[0]) == 0; }));
}

TEST(DeadWorker, ThatWasComputingIsRelievedByExactlyOneOfTheWaiters) {
  for (const bool with_coordinator : {true, false}) {
    TestStore store(4 * kMiB);
    if (!with_coordinator) store.kill_coordinator();
    const ScratchDirectory notes;
    const std::string computations = notes.path() + "/computations";
    const Latch computing;
    const auto get_or_compute = [&](bool finish) {
      const Result<View> view = store.attach().get_or_compute("shared", [&](Claim claim) {
        std::ofstream(computations, std::ios::app) << 'x';
        Writer writer = claim.create(kMiB).value();
        computing.post();
        if (!finish) sleep_until_killed();
        fill_pattern(writer.bytes(), seed_of("shared"));
        return writer.seal_to_view();
      });
      EXPECT_TRUE(is_block(view->bytes(), "shared", kMiB));
    };
    Child first([&] { get_or_compute(false); });
    ASSERT_TRUE(computing.wait());
    std::vector<Child> others;
    others.reserve(7);
    for (int i = 0; i < 7; ++i) others.emplace_back([&] { get_or_compute(true); });
    ASSERT_TRUE(workers_wait_for(store, "block", 7));

    first.kill();
    for (Child& other : others) EXPECT_EQ(other.wait(), 0);
    EXPECT_EQ(file_contents(computations), "xx");
    EXPECT_EQ(store.report().counters.puts, 1U);
    EXPECT_EQ(store.report().on_heap.storage_used, kMiB);
  }
}

class PidNamespaces : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!is_permitted([] { return unshare(CLONE_NEWPID) == 0; })) {
      GTEST_SKIP() << "needs the privilege to make pid namespaces";
    }
  }

  // Killing the returned process kills the worker.
  Child worker_with_pid_1(const std::function<void(const Client&)>& body) const {
    Child outside([&] {
      ASSERT_EQ(unshare(CLONE_NEWPID), 0);
      EXPECT_EQ(Child([&] { body(store_.attach()); }).wait(), 0);
    });
    EXPECT_TRUE(ready_.wait());
    EXPECT_EQ(store_.report().workers.back().pid, 1);
    return outside;
  }

  const TestStore store_{8 * kMiB};
  const Latch ready_;
};

TEST_F(PidNamespaces, AReportGivesThePidByWhichToEndAWorker) {
  Child outside = worker_with_pid_1([&](const Client& client) {
    ready_.post();
    EXPECT_TRUE(eventually([&] { return client.contains("never"); }));
  });
  const auto pid = static_cast<pid_t>(store_.report().workers.at(0).local_pid.value());
  ASSERT_THAT(file_contents("/proc/" + std::to_string(pid) + "/status"),
              HasSubstr("PPid:\t" + std::to_string(outside.pid()) + "\n"));
  kill(pid, SIGSTOP);
  EXPECT_TRUE(eventually([&] { return store_.report().workers.at(0).stopped; }));
  EXPECT_THAT(run_spillway({"status", "--store", store_.name()}).out,
              HasSubstr(std::to_string(pid) + " [1] "));
}

TEST_F(PidNamespaces, OnlyTheDeadOneOfTwoWorkersWithOnePidIsReaped) {
  const Latch go_on;
  const auto write = [&](const std::string& name, std::uint64_t size) {
    return worker_with_pid_1([&](const Client& client) {
      Writer writer = client.create(name, size).value();
      fill_pattern(writer.bytes(), seed_of(name));
      ready_.post();
      ASSERT_TRUE(go_on.wait());
      EXPECT_OK(writer.seal());
    });
  };
  Child victim = write("victim", 2 * kMiB);
  Child survivor = write("survivor", kMiB);
  victim.kill();
  ASSERT_TRUE(eventually([&] { return store_.report().counters.reaped_workers == 1; }));
  EXPECT_EQ(store_.report().on_heap.in_flight, kMiB);

  go_on.post();
  EXPECT_EQ(survivor.wait(), 0);
  EXPECT_TRUE(reads_back(store_.attach(), "survivor", kMiB));
}

TEST_F(PidNamespaces, KillingAWaiterDoesNotFreeTheLockOfAHolderWithItsPid) {
  Child holder = worker_with_pid_1([&](const Client&) { stay_in_a_transaction(store_, ready_); });
  Child waiter = worker_with_pid_1([&](const Client& client) {
    ready_.post();
    (void)client.put("waiter", "");
  });
  const Client client = store_.attach({.timeout = kBrief});
  EXPECT_TRUE(fails_with(client.put("a", ""), Code::kTimedOut));
  waiter.kill();
  ASSERT_TRUE(eventually([&] { return !store_.report().workers[1].alive; }));
  EXPECT_TRUE(fails_with(client.put("a", ""), Code::kTimedOut, {"pid 1 "}));
  EXPECT_EQ(store_.report().counters.lock_takeovers, 0U);

  holder.kill();
  EXPECT_OK(store_.attach().put("a", ""));
}

}  // namespace
}  // namespace spillway::testing
