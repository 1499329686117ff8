#include <gmock/gmock.h>

#include <deque>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

bool someone_waits_for_memory(const TestStore& store) {
  const auto workers = store.report().workers;
  return std::ranges::count(workers, "memory", &WorkerReport::waiting_for) > 0;
}

TEST(Tasks, OneInAnotherProcessWaitsForItsShareAndGetsItOnRelease) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  Task first = client.start_task().value();
  ASSERT_EQ(first.reserve_up_to(9 * kMiB).value(), 8 * kMiB);
  Child second([&] {
    Task task = client.start_task().value();
    EXPECT_EQ(task.reserve_up_to(kMiB, {.wait = Timeout(0)}).code(), Code::kTimedOut);
    EXPECT_EQ(task.reserve_up_to(8 * kMiB, {.wait = kForever}).value(), 4 * kMiB);
  });
  ASSERT_TRUE(eventually([&] { return someone_waits_for_memory(store); }));
  EXPECT_EQ(first.reserve_up_to(1).value(), 0);
  ASSERT_OK(first.release(5 * kMiB));
  EXPECT_EQ(second.wait(), 0);
  EXPECT_EQ(first.end().value(), 3 * kMiB);
  EXPECT_EQ(first.reserve_up_to(1).code(), Code::kInvalidArgument);
}

TEST(Tasks, FreedStorageWakesAWaitingOne) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a", pattern(4 * kMiB, 1)));
  Task first = client.start_task().value();
  ASSERT_EQ(first.reserve_up_to(4 * kMiB).value(), 4 * kMiB);
  Child second([&] {
    EXPECT_EQ(client.start_task()->reserve_up_to(kMiB, {.wait = kForever}).value(), kMiB);
  });
  ASSERT_TRUE(eventually([&] { return someone_waits_for_memory(store); }));
  ASSERT_OK(client.remove("a"));
  EXPECT_EQ(second.wait(), 0);
}

TEST(Tasks, APageIsAllOrNothingAndGoesWithItsTask) {
  const TestStore store({.memory = alloc::MemorySettings{.on_heap = 0, .off_heap = 8 * kMiB}});
  const Client client = store.attach();
  for (int i = 0; i < 8; ++i) ASSERT_OK(client.put(std::to_string(i), pattern(kMiB, i)));
  for (int i = 0; i < 8; i += 2) ASSERT_OK(client.get(std::to_string(i)));  // Scatters the victims.

  Task task = client.start_task().value();
  const Page page = task.allocate(4 * kMiB - 1).value();
  fill_pattern(page.bytes(), 9);
  EXPECT_EQ(task.allocate(kMiB).code(), Code::kNoMemory);
  ASSERT_OK(task.release(kMiB));
  EXPECT_EQ(store.report().off_heap.execution_used, 4 * kMiB);
  for (int i = 0; i < 8; ++i) ASSERT_TRUE(is_pattern(client.get(std::to_string(i))->bytes(), i));
  EXPECT_TRUE(is_pattern(page.bytes(), 9));

  EXPECT_EQ(task.end().value(), 4 * kMiB);
  EXPECT_TRUE(page.bytes().empty());
  EXPECT_EQ(store.report().off_heap.execution_used, 0);
}

// One task whose consumers fill an 8 MiB pool, and each free everything when asked.
class Consumers : public ::testing::Test {
 protected:
  Consumer& add(std::uint64_t mebibytes, bool stubborn = false) {
    const std::size_t index = consumers.size();
    consumers.push_back(task.add_consumer([=, this](std::uint64_t) {
                              asked.push_back(index);
                              return stubborn ? Status() : consumers[index].release(8 * kMiB);
                            })
                            .value());
    EXPECT_EQ(consumers.back().reserve_up_to(mebibytes * kMiB).value(), mebibytes * kMiB);
    return consumers.back();
  }

  TestStore store{8 * kMiB};
  Task task = store.attach().start_task().value();
  std::deque<Consumer> consumers;
  std::vector<std::size_t> asked;
};

TEST_F(Consumers, TheSmallestThatCoversTheNeedSpills) {
  add(1);
  add(4);
  add(2);
  EXPECT_EQ(add(1).reserve_up_to(2 * kMiB).value(), 2 * kMiB);
  EXPECT_THAT(asked, ::testing::ElementsAre(2));
}

TEST_F(Consumers, ElseTheLargestAndTheRequesterLastAndTheGrantMayStayShort) {
  add(1);
  add(2, true);
  EXPECT_EQ(add(5).reserve_up_to(7 * kMiB).value(), 6 * kMiB);
  // One that freed something is asked again, and struck off when it frees nothing.
  EXPECT_THAT(asked, ::testing::ElementsAre(1, 0, 0, 2, 2));
  EXPECT_EQ(task.held(), 8 * kMiB);
}

TEST_F(Consumers, ACallbacksErrorFailsTheRequestAndTakesNothing) {
  Consumer failing =
      task.add_consumer([](std::uint64_t) { return Status(Code::kIo, "full"); }).value();
  const Page page = failing.allocate(6 * kMiB).value();
  EXPECT_EQ(add(1).allocate(2 * kMiB).code(), Code::kIo);
  consumers.clear();
  EXPECT_TRUE(eventually([&] { return task.held() == 6 * kMiB; }));
}

}  // namespace
}  // namespace spillway::testing
