#include <gmock/gmock.h>

#include <future>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

class TaskMinimum : public ::testing::Test {
 protected:
  static constexpr ExecutionOptions kAtOnce{.wait = Timeout(0)};
  static constexpr ExecutionOptions kWaitingForever{.wait = kForever};

  PoolReport pool() const { return store.report().on_heap; }
  bool someone_waits() const {
    return eventually([&] {
      return std::ranges::any_of(store.report().workers, [](const WorkerReport& each) {
        return !each.waiting_for.empty();
      });
    });
  }
  void put_mebibytes(int count, const PutOptions& options) const {
    for (int i = 0; i < count; ++i)
      ASSERT_OK(client.put(std::to_string(i), pattern(kMiB, i), options));
  }

  TestStore store{8 * kMiB};
  const Client client = store.attach();
  Task task = client.start_task().value();
  Task other = client.start_task().value();
};

TEST_F(TaskMinimum, TheShareIsWhatARequestForAllWouldGet) {
  EXPECT_EQ(task.share().value(), 8 * kMiB);
  EXPECT_EQ(pool().active_tasks, 0);
  ASSERT_OK(other.reserve_up_to(1));
  EXPECT_EQ(task.share().value(), 4 * kMiB);
  for (int i = 0; i < 100; ++i) ASSERT_OK(client.put(std::to_string(i), pattern(kKiB, i)));
  const std::uint64_t share = task.share().value();
  EXPECT_EQ(share, (8 * kMiB - 100 * kKiB) / 2);
  EXPECT_EQ(task.reserve_up_to(kGiB).value(), share);
  ASSERT_OK(task.end());
  EXPECT_EQ(task.share().code(), Code::kInvalidArgument);
  EXPECT_EQ(task.require(1).code(), Code::kInvalidArgument);
}

TEST_F(TaskMinimum, MayExceedTheShareAndStaysWithItsTaskWhenFreed) {
  ASSERT_OK(other.reserve_up_to(kMiB));
  ASSERT_OK(task.require(6 * kMiB));
  EXPECT_EQ(task.share().value(), 6 * kMiB);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(task.held(), 0);
    EXPECT_EQ(other.reserve_up_to(kGiB).value(), round == 0 ? kMiB : 0);
    EXPECT_EQ(client.put("a", "text", {.level = Level::kMemoryOnly}).code(), Code::kNoMemory);
    const Page page = task.allocate(4 * kMiB, kAtOnce).value();
    EXPECT_EQ(task.reserve_up_to(kGiB, kAtOnce).value(), 2 * kMiB);
    ASSERT_TRUE(store.check());
    ASSERT_OK(task.release(kGiB));
  }
  ASSERT_OK(task.require(kMiB, kAtOnce));
  EXPECT_EQ(pool().execution_used, 3 * kMiB);
  EXPECT_EQ(task.reserve_up_to(kGiB).value(), 4 * kMiB);  // Beyond it, Spark's rules hold.
  ASSERT_OK(task.release(kGiB));
  ASSERT_OK(task.require(0));
  EXPECT_EQ(pool().active_tasks, 1);
  ASSERT_OK(task.require(kMiB));
  EXPECT_EQ(task.end().value(), kMiB);
}

TEST_F(TaskMinimum, EvictsOnlyIfThatIsEnoughAndFailsAtOnceIfNothingCouldBe) {
  EXPECT_THAT(task.require(UINT64_MAX, kWaitingForever).message(), HasSubstr("enlarge the pool"));
  ASSERT_OK(other.reserve_up_to(kMiB));
  put_mebibytes(8, {.level = Level::kMemoryOnly});
  const Status refused = task.require(5 * kMiB, kWaitingForever);
  EXPECT_EQ(refused.code(), Code::kNoMemory);
  EXPECT_THAT(refused.message(), HasSubstr("storage region"));
  const Status late = task.require(4 * kMiB, kAtOnce);
  EXPECT_EQ(late.code(), Code::kTimedOut);
  EXPECT_THAT(late.message(), HasSubstr("a minimum of 4"));
  EXPECT_TRUE(pool().storage_used == 7 * kMiB && pool().active_tasks == 1);
  ASSERT_OK(task.require(3 * kMiB, kAtOnce));
  EXPECT_EQ(pool().storage_used, 4 * kMiB);
}

TEST_F(TaskMinimum, IsAwaitedUntilItsHolderDies) {
  const Latch taken;
  Child holder([&] {
    Task own = client.start_task().value();
    EXPECT_OK(own.require(7 * kMiB));
    taken.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(taken.wait());
  auto required = std::async([&] { return task.require(7 * kMiB, kWaitingForever); });
  EXPECT_TRUE(someone_waits());
  holder.kill();
  EXPECT_OK(required.get());
}

TEST_F(TaskMinimum, OfTwoThatWaitForEachOtherTheOneWithLessGivesUp) {
  for (const bool smaller_is_first : {true, false}) {
    ASSERT_OK(task.require(3 * kMiB));
    ASSERT_OK(other.require(2 * kMiB));
    const auto wait_for_all = [&](Task& waiter) {
      return std::async([&] { return waiter.require(8 * kMiB, kWaitingForever); });
    };
    auto first = wait_for_all(smaller_is_first ? other : task);
    EXPECT_TRUE(someone_waits());
    auto second = wait_for_all(smaller_is_first ? task : other);
    const Status refused = (smaller_is_first ? first : second).get();
    EXPECT_EQ(refused.code(), Code::kNoMemory);
    EXPECT_THAT(refused.message(), HasSubstr("deadlock"));
    EXPECT_EQ(pool().execution_used, 5 * kMiB);
    EXPECT_OK(other.require(0));
    EXPECT_OK((smaller_is_first ? second : first).get());
  }
}

TEST_F(TaskMinimum, GivesUpToOneThatWaitsForItsFairShare) {
  ASSERT_OK(other.reserve_up_to(kKiB));
  ASSERT_OK(task.require(7 * kMiB));
  auto granted = std::async([&] { return other.reserve_up_to(2 * kMiB, kWaitingForever); });
  EXPECT_THAT(task.require(8 * kMiB, kWaitingForever).message(), HasSubstr("deadlock"));
  EXPECT_OK(task.require(0));
  EXPECT_EQ(granted.get().value(), 2 * kMiB);
}

TEST_F(TaskMinimum, IsNotSpilledForOthers) {
  std::optional<Consumer> consumer;
  consumer =
      task.add_consumer([&](std::uint64_t wanted) { return consumer->release(wanted); }).value();
  ASSERT_OK(task.require(6 * kMiB));
  ASSERT_EQ(consumer->reserve_up_to(kGiB).value(), 8 * kMiB);
  ASSERT_OK(consumer->spill_for_other_tasks());
  EXPECT_OK(other.require(2 * kMiB));
  EXPECT_EQ(task.held(), 6 * kMiB);
  EXPECT_OK(task.end());
}

TEST_F(TaskMinimum, OutlastsTheSealOfItsPagesWhoseBlocksNeedRoomAsPutsDo) {
  ASSERT_OK(task.require(4 * kMiB));
  put_mebibytes(4, {.level = Level::kMemoryOnly, .group = "cache"});
  Page page = task.allocate(2 * kMiB).value();
  fill_pattern(page.bytes(), 1);
  const Status refused = page.seal_as("a", {.level = Level::kMemoryOnly, .group = "cache"});
  EXPECT_EQ(refused.code(), Code::kNoMemory);
  ASSERT_OK(page.seal_as("on disk", {.group = "cache"}));
  EXPECT_FALSE(client.info("on disk")->in_memory);

  page = task.allocate(2 * kMiB).value();
  fill_pattern(page.bytes(), 2);
  ASSERT_OK(page.seal_as("in place"));
  EXPECT_TRUE(client.info("in place")->in_memory);
  EXPECT_TRUE(pool().execution_used == 4 * kMiB && pool().storage_used == 4 * kMiB);
  EXPECT_TRUE(is_pattern(client.get("on disk")->bytes(), 1));
  EXPECT_TRUE(is_pattern(client.get("in place")->bytes(), 2));
}

// An operator that cannot partition its build side, whose table takes 6 of the pool's 8 MiB.
class HashJoin {
 public:
  struct Row {
    std::uint64_t key;  // 0 in a free slot.
    std::uint64_t value;
  };
  static constexpr std::uint64_t kTableBytes = 6 * kMiB;
  static constexpr std::uint64_t kBuildRows = 200'000;

  // Fails if the task cannot have the whole table.
  Status build(Task& task) {
    while (pages_.size() < kTableBytes / kPageBytes) {
      Result<Page> page = task.allocate(kPageBytes);
      if (!page) return page.status();
      std::ranges::fill(rows_in(pages_.emplace_back(std::move(*page))), Row{});
    }
    for (std::uint64_t key = 1; key <= kBuildRows; ++key) slot_for(key) = {key, 3 * key};
    return {};
  }

  // Joins every second key, half of which match.
  void probe(std::span<Row> output) {
    for (std::uint64_t key = 2, count = 0; key <= 2 * kBuildRows; key += 2) {
      if (const Row& match = slot_for(key); match.key != 0) output[count++] = match;
    }
  }

  static std::span<Row> rows_in(const Page& page) {
    return {reinterpret_cast<Row*>(page.bytes().data()), page.bytes().size() / sizeof(Row)};
  }

 private:
  static constexpr std::uint64_t kPageBytes = 128 * kKiB;
  static constexpr std::size_t kRowsInPage = kPageBytes / sizeof(Row);

  Row& slot_for(std::uint64_t key) {
    for (std::size_t at = key * 0x9e3779b9;; ++at) {
      Row& row = rows_in(pages_[at / kRowsInPage % pages_.size()])[at % kRowsInPage];
      if (row.key == 0 || row.key == key) return row;
    }
  }

  std::vector<Page> pages_;
};

TEST_F(TaskMinimum, LetsThreeHashJoinsThatEachNeedMostOfThePoolAllFinish) {
  constexpr std::uint64_t kMatches = HashJoin::kBuildRows / 2;
  constexpr std::uint64_t kOutputBytes = kMatches * sizeof(HashJoin::Row);
  constexpr std::uint64_t kNeeded = HashJoin::kTableBytes + alloc::charge_for(kOutputBytes);
  const Latch arrived;
  const std::array<Latch, 2> steps;
  const auto meet = [&](const Latch& step) {
    arrived.post();
    ASSERT_TRUE(step.wait());
  };
  const auto join = [&](const std::string& name) {
    Task own = client.start_task().value();
    Page output = own.allocate(kOutputBytes).value();
    meet(steps[0]);
    EXPECT_EQ(HashJoin().build(own).code(),
              Code::kNoMemory);  // A third is too little.
    meet(steps[1]);
    if (const Status had = own.require(kNeeded, kWaitingForever); !had) {
      EXPECT_THAT(had.message(), HasSubstr("deadlock"));
      output = {};
      ASSERT_OK(own.require(kNeeded, kWaitingForever));
      output = own.allocate(kOutputBytes).value();
    }
    HashJoin table;
    ASSERT_OK(table.build(own));
    table.probe(HashJoin::rows_in(output));
    EXPECT_OK(output.seal_as(name, {.level = Level::kDiskOnly}));
  };

  const std::array<std::string, 3> names{"first", "second", "third"};
  std::vector<Child> joins;
  joins.reserve(names.size());
  for (const std::string& name : names) joins.emplace_back([&] { join(name); });
  for (const Latch& step : steps) {
    for (std::size_t i = 0; i < joins.size(); ++i) ASSERT_TRUE(arrived.wait());
    for (std::size_t i = 0; i < joins.size(); ++i) step.post();
  }
  for (Child& child : joins) EXPECT_EQ(child.wait(), 0);
  for (const std::string& name : names) {
    const View view = client.get(name).value();
    ASSERT_EQ(view.size(), kOutputBytes);
    const auto* rows = reinterpret_cast<const HashJoin::Row*>(view.bytes().data());
    for (std::uint64_t i = 0; i < kMatches; ++i) ASSERT_EQ(rows[i].value, 6 * (i + 1));
  }
  EXPECT_EQ(pool().execution_used, 0);
}

}  // namespace
}  // namespace spillway::testing
