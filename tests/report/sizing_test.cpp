#include <random>

#include "shm/report/advice.hpp"
#include "shm/report/figures.hpp"
#include "tests/report/live.hpp"

namespace spillway::testing {
namespace {

using figures::Verdict;
using Keys = std::vector<int>;

constexpr std::uint64_t kPool = 8 * kMiB;
constexpr std::uint64_t kBlock = 4 * kKiB;
constexpr int kFit = kPool / kBlock;

Keys loop_over(int count, int rounds, int first = 0) {
  Keys keys(static_cast<std::size_t>(count) * rounds);
  for (std::size_t at = 0; at < keys.size(); ++at) keys[at] = first + static_cast<int>(at) % count;
  return keys;
}

Keys shuffled_epochs(int count, int rounds) {
  Keys keys = loop_over(count, rounds);
  std::mt19937 random(7);
  for (auto epoch = keys.begin(); epoch != keys.end(); epoch += count)
    std::shuffle(epoch, epoch + count, random);
  return keys;
}

Keys zipf(int count, double exponent) {
  std::vector<double> weights(count);
  for (int rank = 0; rank < count; ++rank) weights[rank] = std::pow(rank + 1, -exponent);
  std::discrete_distribution<int> pick(weights.begin(), weights.end());
  Keys keys(40'000);
  std::ranges::generate(keys, [&, random = std::mt19937(7)]() mutable { return pick(random); });
  return keys;
}

// Gets each, and puts it after a miss.
void read_through(const Client& client, const Keys& keys, const PutOptions& options = {}) {
  const std::vector<std::byte> bytes(kBlock);
  for (const int key : keys) {
    const std::string name = std::to_string(key);
    if (!client.get(name)) std::ignore = client.put(name, bytes, options);
  }
}

StoreReport report_after(const Keys& keys, const PutOptions& options, std::uint64_t pool = kPool) {
  const TestStore store(pool);
  read_through(store.attach(), keys, options);
  return store.report();
}

double rate_since_the_start(const StoreReport& report) {
  return figures::hit_rate(figures::gets_of(report.counters)).value_or(-1);
}

struct Workload {
  const char* name;
  Keys (*keys)();
  PutOptions options;
};

void PrintTo(const Workload& workload, std::ostream* out) { *out << workload.name; }

class Curve : public ::testing::TestWithParam<Workload> {};

TEST_P(Curve, IsWhatStoresOfThoseSizesDo) {
  const Keys keys = GetParam().keys();
  const SizingReport sizing = report_after(keys, GetParam().options).sizing;
  for (const std::uint64_t pool : {kPool / 2, kPool, 2 * kPool, 4 * kPool}) {
    const auto point = std::ranges::find(sizing.curve, pool, &SizingReport::Point::pool_bytes);
    ASSERT_NE(point, sizing.curve.end());
    // The estimate is from a random sample, so this allows for a rare one.
    EXPECT_NEAR(point->hit_rate, rate_since_the_start(report_after(keys, GetParam().options, pool)),
                0.08)
        << pool;
  }
}

constexpr PutOptions kGrouped{.group = "g"};
constexpr PutOptions kGroupedInMemory{.level = Level::kMemoryOnly, .group = "g"};

INSTANTIATE_TEST_SUITE_P(
    , Curve,
    ::testing::Values(
        Workload{"LoopThatFits", [] { return loop_over(kFit * 7 / 10, 10); }, {}},
        Workload{"LoopJustOver", [] { return loop_over(kFit * 102 / 100, 6); }, {}},
        Workload{"LongLoopDropped", [] { return loop_over(3 * kFit, 4); }, kInMemory},
        Workload{"Skewed", [] { return zipf(8 * kFit, 0.9); }, {}},
        Workload{"SkewedDropped", [] { return zipf(8 * kFit, 0.9); }, kInMemory},
        Workload{"SkewedInAGroup", [] { return zipf(4 * kFit, 0.9); }, kGrouped},
        Workload{"ReadOnce", [] { return loop_over(5 * kFit, 1); }, kInMemory},
        Workload{"EpochsInAGroup", [] { return shuffled_epochs(3 * kFit, 4); }, kGrouped},
        Workload{"EpochsRefused", [] { return shuffled_epochs(3 * kFit, 4); }, kGroupedInMemory}),
    ::testing::PrintToStringParamName());

TEST(Advice, ALoopJustOverThePoolIsToldASizeThatHoldsItAndOfGroups) {
  const Keys keys = loop_over(kFit * 11 / 10, 5);
  for (const PutOptions& options : {PutOptions(), kInMemory}) {
    const StoreReport report = report_after(keys, options);
    ASSERT_TRUE(report.sizing.advised);
    const std::uint64_t advised = report.sizing.advised.value_or(SizingReport::Point()).pool_bytes;
    EXPECT_LE(advised, kPool * 3 / 2);
    EXPECT_NEAR(rate_since_the_start(report_after(keys, options, advised)), 0.8, 0.001);
    EXPECT_TRUE(says(figures::advice_on_memory(report),
                     {"More memory would help: a pool of " + format_size(advised), "from 0% to",
                      "--memory " + std::to_string(advised / kMiB) + "m`"}));
    EXPECT_THAT(figures::advice_on_groups(report), HasSubstr("in one group"));
  }
}

TEST(Advice, AGroupIsSuggestedOnlyWhereItWouldHelp) {
  for (const StoreReport& report : {report_after(zipf(3 * kFit, 0), kInMemory),
                                    report_after(loop_over(2 * kFit, 3), kGrouped)}) {
    EXPECT_EQ(figures::verdict_on_memory(report), Verdict::kMoreWouldHelp);
    EXPECT_EQ(figures::advice_on_groups(report), "");
  }
}

TEST(Advice, KeysThatAreReadOnceGainNothing) {
  for (const PutOptions& options : {PutOptions(), kInMemory}) {
    const StoreReport report = report_after(loop_over(3 * kFit, 1), options);
    EXPECT_TRUE(says(figures::advice_on_memory(report), {"would not help: 100%", "only once"}));
    EXPECT_EQ(figures::advice_on_groups(report), "");
  }
}

// Each test fills it, lets that be forgotten, and then reads.
class AdviceAfterFilling : public ::testing::Test {
 protected:
  void fill(const Keys& keys, const PutOptions& options) const {
    read_through(client_, keys, options);
    let_pass(store_, 61);
  }
  Verdict verdict() const { return figures::verdict_on_memory(store_.report()); }

  TestStore store_{kPool};
  Client client_ = store_.attach();
};

TEST_F(AdviceAfterFilling, AGroupFullOfStaleBlocksIsNamedAndItsRemedyWorks) {
  const Keys hot = loop_over(kFit / 4, 8, kFit);
  fill(loop_over(kFit * 5 / 4, 1), kGrouped);
  read_through(client_, hot);
  EXPECT_TRUE(says(figures::advice_on_memory(store_.report()), {"not the remedy: group 'g'"}));
  for (int key = 0; key < kFit; ++key) ASSERT_OK(client_.remove(std::to_string(key)));
  let_pass(store_, 61);
  read_through(client_, hot);
  EXPECT_EQ(verdict(), Verdict::kWarmingUp);
  let_pass(store_, 61);
  read_through(client_, hot);
  EXPECT_EQ(verdict(), Verdict::kEnough);
}

TEST_F(AdviceAfterFilling, AFewGetsLongAfterABurstAreJudgedByThemselves) {
  fill(loop_over(2 * kFit, 10), {});
  read_through(client_, loop_over(2, 1));
  EXPECT_EQ(verdict(), Verdict::kMoreWouldHelp);
}

TEST_F(AdviceAfterFilling, BlocksThatNeverEnterMemoryGainNothing) {
  fill(loop_over(50, 1), kOnDisk);
  read_through(client_, loop_over(50, 2));
  EXPECT_EQ(verdict(), Verdict::kDiskOnly);
}

TEST_F(AdviceAfterFilling, GetsThatDoNotPromoteGainNothingOnceThereIsRoom) {
  fill(loop_over(kFit + 100, 1), {});
  for (int key = 100; key < kFit + 100; ++key) ASSERT_OK(client_.remove(std::to_string(key)));
  for (int key = 0; key < 100; ++key) ASSERT_OK(client_.open_stream(std::to_string(key)));
  EXPECT_EQ(verdict(), Verdict::kUnpromoted);
}

TEST_F(AdviceAfterFilling, DroppedBlocksThatWouldHaveGoneAnywayGainNothing) {
  fill(loop_over(kFit, 1), kGroupedInMemory);
  fill(loop_over(kFit, 1, kFit), kInMemory);
  const auto ask_for_the_first = [&] {
    for (int key = 0; key < kFit; ++key) ASSERT_FALSE(client_.get(std::to_string(key)));
  };
  ask_for_the_first();
  EXPECT_EQ(verdict(), Verdict::kMoreWouldHelp);
  ASSERT_OK(client_.remove_group("g"));
  let_pass(store_, 61);
  ask_for_the_first();
  EXPECT_EQ(verdict(), Verdict::kAbsentNames);
}

TEST_F(AdviceAfterFilling, WhatTasksHoldCountsTowardsTheSize) {
  Task task = client_.start_task().value();
  ASSERT_OK(task.reserve_up_to(kPool / 2));
  fill(loop_over(kFit * 3 / 4, 1), {});
  read_through(client_, loop_over(kFit * 3 / 4, 2));
  const auto advised = store_.report().sizing.advised.value_or(SizingReport::Point());
  EXPECT_GE(advised.pool_bytes, kPool * 5 / 4);
  EXPECT_LE(advised.pool_bytes, kPool * 3 / 2);
}

TEST(Advice, NamesThePoolThatIsShort) {
  const Served served({"--on-heap", "16m", "--reserved", "0", "--off-heap", "2m"});
  const Client client = served.attach();
  read_through(client, loop_over(100, 20, 10'000));
  read_through(client, loop_over(700, 4), {.level = Level::kOffHeap});
  EXPECT_TRUE(says(served.run({"status"}).out, {"an off-heap pool of 3.0 MiB", "--off-heap 3m`"}));
}

}  // namespace
}  // namespace spillway::testing
