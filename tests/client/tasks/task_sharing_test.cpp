#include <gmock/gmock.h>

#include <filesystem>
#include <thread>

#include "tests/support/test_store.hpp"

// Consumers that spill for other tasks.
namespace spillway::testing {
namespace {

constexpr ExecutionOptions kNoWait{.wait = Timeout(0)};

std::ptrdiff_t count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// Holds all of an 8 MiB pool, and gives back 1 MiB at each call after running `first`.
struct Hoarder {
  explicit Hoarder(const Client& client, const std::function<Status()>& first = {})
      : task(client.start_task().value()) {
    consumer = task.add_consumer([this, first](std::uint64_t) {
                     const Status status = first ? first() : Status();
                     return status ? consumer->release(kMiB) : status;
                   })
                   .value();
    EXPECT_EQ(consumer->reserve_up_to(8 * kMiB).value(), 8 * kMiB);
    EXPECT_OK(consumer->spill_for_other_tasks());
  }
  ~Hoarder() { (void)task.end(); }  // The callback reads `consumer`, so it must be over first.

  Task task;
  std::optional<Consumer> consumer;
};

class SpillingForOthers : public ::testing::Test {
 protected:
  TestStore store{8 * kMiB};
  const Client client = store.attach();
};

TEST_F(SpillingForOthers, AnIdleProcessGivesUpItsExcessAndTheWaiterGetsAWholeShare) {
  const Latch full;
  const Child idle([&] {
    const Hoarder hoarder(client);
    full.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(full.wait());
  Task task = client.start_task().value();
  const Page page = task.allocate(4 * kMiB).value();
  EXPECT_EQ(store.report().on_heap.execution_used, 8 * kMiB);
}

TEST_F(SpillingForOthers, OnlyThoseThatOptedInAreAskedAndOnAThreadThatEndsWithThem) {
  const std::ptrdiff_t threads = count_threads();
  Task holder = client.start_task().value();
  Consumer plain = holder
                       .add_consumer([](std::uint64_t) {
                         ADD_FAILURE() << "it did not opt in";
                         return Status();
                       })
                       .value();
  ASSERT_EQ(plain.reserve_up_to(5 * kMiB).value(), 5 * kMiB);
  Task waiter = client.start_task().value();
  {
    Page page;
    const auto spill = [&, caller = std::this_thread::get_id()](std::uint64_t wanted) {
      EXPECT_NE(std::this_thread::get_id(), caller);
      EXPECT_EQ(wanted, 4 * kMiB);
      return page.seal_as("run");
    };
    Consumer willing = holder.add_consumer(spill).value();
    page = willing.allocate(3 * kMiB).value();
    EXPECT_EQ(waiter.reserve_up_to(kMiB, {.wait = Timeout(20)}).code(), Code::kTimedOut);
    EXPECT_EQ(count_threads(), threads);

    ASSERT_OK(willing.spill_for_other_tasks());
    ASSERT_OK(willing.spill_for_other_tasks());
    EXPECT_EQ(count_threads(), threads + 1);
    // One that will not wait asks all the same, for its next try.
    EXPECT_EQ(waiter.reserve_up_to(kMiB, kNoWait).code(), Code::kTimedOut);
    EXPECT_TRUE(eventually([&] { return client.contains("run"); }));
  }
  EXPECT_TRUE(eventually([&] { return count_threads() == threads; }));
}

TEST_F(SpillingForOthers, AFailureIsWarnedOfOnceAndTheConsumerIsAskedAgain) {
  std::vector<std::string> warnings;
  int failures = 0;
  {
    const Hoarder hoarder(
        store.attach({.on_warning = [&](std::string_view text) { warnings.emplace_back(text); }}),
        [&] {
          if (++failures == 2) throw std::runtime_error("thrown");
          return failures == 1 ? Status(Code::kIo, "disk on fire") : Status();
        });
    EXPECT_EQ(client.start_task()->reserve_up_to(kMiB).value(), kMiB);
  }
  EXPECT_THAT(warnings, ::testing::ElementsAre(::testing::HasSubstr("disk on fire")));
}

TEST_F(SpillingForOthers, OneThatDeclinesIsAskedAgainForAsLongAsTheOtherWaits) {
  int asks = 0;
  Page page;
  Task holder = client.start_task().value();
  {
    const SpillCallback spill = [&](std::uint64_t) {
      if (++asks == 3) page = {};
      return Status();
    };
    Consumer consumer = holder.add_consumer(spill).value();
    page = consumer.allocate(8 * kMiB).value();
    ASSERT_OK(consumer.spill_for_other_tasks());
    EXPECT_EQ(client.start_task()->reserve_up_to(4 * kMiB).value(), 4 * kMiB);
  }
  EXPECT_EQ(asks, 3);
}

TEST_F(SpillingForOthers, AWaiterTakesWhatHasComeBackIfTheCallbackThenHangs) {
  const Latch proceed;
  int asks = 0;
  const Hoarder hoarder(client, [&] {
    EXPECT_TRUE(++asks != 3 || proceed.wait());
    return Status();
  });
  Task other = client.start_task().value();
  // Two calls free its 1/2N. On a busy machine they may take longer than one wait.
  EXPECT_TRUE(
      eventually([&] { return other.reserve_up_to(4 * kMiB, {.wait = Timeout(200)}).ok(); }));
  EXPECT_EQ(other.held(), 2 * kMiB);
  proceed.post();
}

TEST_F(SpillingForOthers, ACallbackMayEndItsTaskAndDestroyItsConsumer) {
  const std::ptrdiff_t threads = count_threads();
  const Latch done;
  Task task = client.start_task().value();
  std::optional<Consumer> consumer;
  consumer = task.add_consumer([&](std::uint64_t) {
                   EXPECT_OK(task.end());
                   consumer.reset();
                   done.post();
                   return Status();
                 })
                 .value();
  ASSERT_OK(consumer->reserve_up_to(8 * kMiB));
  ASSERT_OK(consumer->spill_for_other_tasks());
  EXPECT_OK(client.start_task()->allocate(kMiB));
  EXPECT_TRUE(done.wait());
  EXPECT_TRUE(eventually([&] { return count_threads() == threads; }));
}

TEST_F(SpillingForOthers, TheHoldersOwnRequestWaitsOutTheCallInsteadOfFallingShort) {
  const Latch entered;
  const Latch proceed;
  bool first = true;
  Hoarder hoarder(client, [&] {
    if (!std::exchange(first, false)) return Status();
    entered.post();
    EXPECT_TRUE(proceed.wait());
    return Status();
  });
  Task other = client.start_task().value();
  ASSERT_EQ(other.reserve_up_to(1, kNoWait).code(), Code::kTimedOut);
  ASSERT_TRUE(entered.wait());
  const std::jthread releaser([&] {
    EXPECT_TRUE(eventually([&] { return store.report().workers.at(0).waiting_for == "memory"; }));
    proceed.post();
  });
  EXPECT_EQ(hoarder.consumer->reserve_up_to(kMiB).value(), kMiB);
}

TEST_F(SpillingForOthers, AHolderKilledInItsCallbackGivesAllBack) {
  const Latch full;
  const Child holder([&] {
    const Hoarder hoarder(client, [] {
      ::kill(::getpid(), SIGKILL);
      return Status();
    });
    full.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(full.wait());
  EXPECT_EQ(client.start_task()->reserve_up_to(8 * kMiB).value(), 8 * kMiB);
}

TEST_F(SpillingForOthers, AChildForkedDuringTheCallNeitherWaitsForItNorIsAsked) {
  const Latch entered;
  const Latch proceed;
  bool first = true;
  std::optional<Hoarder> hoarder(std::in_place, client, [&] {
    if (!std::exchange(first, false)) return Status();
    entered.post();
    EXPECT_TRUE(proceed.wait());
    return Status();
  });
  Task other = client.start_task().value();
  ASSERT_EQ(other.reserve_up_to(1, kNoWait).code(), Code::kTimedOut);
  ASSERT_TRUE(entered.wait());
  Child child([&] {
    EXPECT_EQ(hoarder->consumer->spill_for_other_tasks().code(), Code::kInvalidArgument);
    hoarder.reset();
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(hoarder->task.held(), 8 * kMiB);
  proceed.post();
  EXPECT_EQ(other.reserve_up_to(kMiB).value(), kMiB);
}

}  // namespace
}  // namespace spillway::testing
