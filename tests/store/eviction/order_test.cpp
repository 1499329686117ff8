#include <map>
#include <random>

#include "shm/store/transactions/life.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

// Spark's rule, by the book.
class LruModel {
 public:
  explicit LruModel(std::uint64_t pool) : free_(pool) {}

  // The victims, or nothing if it is refused.
  std::optional<std::vector<std::string>> put(const std::string& name, const std::string& group,
                                              std::uint64_t size) {
    std::vector<std::string> victims;
    std::uint64_t room = free_;
    for (std::uint64_t after = 0; room < size;) {
      const Block* coldest = coldest_after(after, group);
      if (coldest == nullptr) return std::nullopt;
      victims.push_back(coldest->name);
      room += coldest->size;
      after = coldest->used;
    }
    for (const std::string& victim : victims) {
      unlist(blocks_.at(victim));
      blocks_.erase(victim);
    }
    free_ = room - size;
    blocks_[name] = {name, group, size};
    use(name);
    return victims;
  }
  bool use(const std::string& name) {
    const auto found = blocks_.find(name);
    if (found == blocks_.end()) return false;
    Block& block = found->second;
    unlist(block);
    by_group_[block.group][block.used = ++clock_] = &block;
    return true;
  }
  int& pins(const std::string& name) { return blocks_.at(name).pins; }

 private:
  struct Block {
    std::string name;
    std::string group;
    std::uint64_t size = 0;
    std::uint64_t used = 0;
    int pins = 0;
  };

  void unlist(const Block& block) { by_group_[block.group].erase(block.used); }
  const Block* coldest_after(std::uint64_t time, const std::string& spared) const {
    const Block* coldest = nullptr;
    for (const auto& [group, order] : by_group_) {
      if (!group.empty() && group == spared) continue;
      auto next = order.upper_bound(time);
      while (next != order.end() && next->second->pins > 0) ++next;
      if (next != order.end() && (coldest == nullptr || next->first < coldest->used))
        coldest = next->second;
    }
    return coldest;
  }

  std::uint64_t free_;
  std::uint64_t clock_ = 0;
  std::map<std::string, Block> blocks_;
  std::map<std::string, std::map<std::uint64_t, const Block*>> by_group_;
};

// More blocks than a list of cold ones holds, with groups that come to fill it, pins that outlast
// it, and puts that need more than a batch of victims.
TEST(Order, OfEvictionIsExactAmongManyBlocksGroupsAndPins) {
  constexpr std::uint64_t kPool = 12'000 * 64;
  const TestStore store(kPool);
  std::vector<std::string> evicted;
  const Client client = store.attach(
      {.on_eviction = [&](const Eviction& eviction) { evicted.push_back(eviction.name); }});
  LruModel model(kPool);
  std::mt19937 random(7);
  std::multimap<int, std::pair<std::string, Hold>> holds;  // By when they end.
  std::size_t evictions = 0;

  for (int step = 0; step < 60'000; ++step) {
    const std::string recent = std::to_string(step - static_cast<int>(random() % 14'000));
    if (random() % 50 == 0 && model.use(recent)) {
      ++model.pins(recent);
      holds.emplace(step + random() % 25'000, std::pair(recent, client.hold(recent).value()));
    } else if (random() % 3 == 0) {
      ASSERT_EQ(client.get(recent).ok(), model.use(recent)) << step;
    }
    for (; !holds.empty() && holds.begin()->first <= step; holds.erase(holds.begin()))
      --model.pins(holds.begin()->second.first);

    const std::array<std::string, 4> groups{"", "a", "a", "b"};
    const std::string& group = groups[random() % 10 == 0 ? random() % 4 : step / 7'500 % 4];
    const std::uint64_t size = random() % 4'000 == 0 ? 600 * 64 : 64;
    const auto expected = model.put(std::to_string(step), group, size);
    const Status put = client.put(std::to_string(step), std::string(size, 'x'),
                                  {.level = Level::kMemoryOnly, .group = group});
    ASSERT_EQ(put.ok(), expected.has_value()) << step << ": " << put.message();
    ASSERT_EQ(evicted, expected.value_or(std::vector<std::string>())) << step;
    evictions += std::exchange(evicted, {}).size();
  }
  EXPECT_GT(evictions, 20'000U);
}

class OrderInAPoolThatAGroupFills : public ::testing::TestWithParam<int> {};

// Each put of that group spends its list, as there are few blocks outside it.
TEST_P(OrderInAPoolThatAGroupFills, IsExactWithoutAPassOverAllRowsForEachPut) {
  const int blocks = GetParam();
  const TestStore store(blocks * std::uint64_t{64});
  std::vector<std::string> evicted;
  const Client client = store.attach(
      {.on_eviction = [&](const Eviction& eviction) { evicted.push_back(eviction.name); }});
  LruModel model(blocks * std::uint64_t{64});
  std::mt19937 random(11);
  std::multimap<int, std::pair<std::string, Hold>> holds;  // By when they end.

  for (int step = 0; step < 3 * blocks; ++step) {
    const std::string recent = std::to_string(step - static_cast<int>(random() % 20));
    if (random() % 20 == 0 && model.use(recent)) {
      ++model.pins(recent);
      holds.emplace(step + random() % 200, std::pair(recent, client.hold(recent).value()));
    } else if (random() % 3 == 0) {
      ASSERT_EQ(client.get(recent).ok(), model.use(recent)) << step;
    }
    for (; !holds.empty() && holds.begin()->first <= step; holds.erase(holds.begin()))
      --model.pins(holds.begin()->second.first);

    const std::array<std::string, 3> others{"", "b", "c"};
    const bool large = step < blocks || random() % 5 < 3;
    const std::string group = large ? "a" : others[random() % 3];
    const std::uint64_t size = !large && random() % 10 == 0 ? 0 : 64;
    const auto expected = model.put(std::to_string(step), group, size);
    const Status put = client.put(std::to_string(step), std::string(size, 'x'),
                                  {.level = Level::kMemoryOnly, .group = group});
    ASSERT_EQ(put.ok(), expected.has_value()) << step << ": " << put.message();
    ASSERT_EQ(std::exchange(evicted, {}), expected.value_or(std::vector<std::string>())) << step;
  }
  EXPECT_GT(store.report().counters.evictions, blocks);
  const auto segment = segment::Segment::open(store.name()).value();
  EXPECT_LT(segment->pool(Pool::kOnHeap).passes_over_all_rows, 50U);
}

// Fewer than a list holds, and more.
INSTANTIATE_TEST_SUITE_P(Blocks, OrderInAPoolThatAGroupFills, ::testing::Values(1500, 6000));

TEST(Order, OfWriteBehindServesEachOfTheGroupsThatPutInTurn) {
  constexpr int kBlocks = 8192;
  const TestStore store(kBlocks * 128);
  const Client client = store.attach();
  for (int i = 0; i < 3 * kBlocks; ++i)
    ASSERT_OK(client.put(std::to_string(i), std::string(128, 'x'), {.group = i % 2 ? "a" : "b"}));
  const DiskReport disk = store.report().disk;
  EXPECT_GE(disk.spilled_blocks, 2U * kBlocks);
  EXPECT_LT(disk.write_submissions, disk.spilled_blocks / 40);
}

TEST(Order, AGroupThatFillsThePoolEvictsAnothersNewBlocksWithoutAWriteForEach) {
  constexpr int kBlocks = 2048;
  const TestStore store(kBlocks * 128);
  std::vector<std::string> evicted;
  const Client client = store.attach(
      {.on_eviction = [&](const Eviction& eviction) { evicted.push_back(eviction.name); }});
  LruModel model(kBlocks * 128);
  const auto size_of = [](int i) { return i >= kBlocks && i % 10 == 1 ? 0 : 128; };
  for (int i = 0; i < 2 * kBlocks; ++i) {
    const std::string group = i >= kBlocks && i % 2 != 0 ? "b" : "a";
    const auto expected = model.put(std::to_string(i), group, size_of(i));
    ASSERT_OK(client.put(std::to_string(i), pattern(size_of(i), i), {.group = group}));
    ASSERT_EQ(std::exchange(evicted, {}), expected.value_or(std::vector<std::string>())) << i;
  }
  EXPECT_LT(store.report().disk.write_submissions, kBlocks / 10U);
  for (int i = 0; i < 2 * kBlocks; ++i) {
    const View view = client.get(std::to_string(i), {.promote = false}).value();
    ASSERT_TRUE(std::ranges::equal(view.bytes(), pattern(size_of(i), i))) << i;
  }
}

TEST(Order, ALargeRequestThatPinsLeaveShortEvictsNothing) {
  const TestStore store(2000 * 64);
  const Client client = store.attach();
  std::vector<Hold> holds;
  for (int i = 0; i < 2000; ++i) {
    ASSERT_OK(client.put(std::to_string(i), "x", {.level = Level::kMemoryOnly}));
    if (i >= 1000) holds.push_back(client.hold(std::to_string(i)).value());
  }
  EXPECT_EQ(client.create("large", 1001 * 64, {.level = Level::kMemoryOnly}).code(),
            Code::kNoMemory);
  EXPECT_EQ(store.report().counters.evictions, 0U);
  EXPECT_OK(client.create("large", 1000 * 64, {.level = Level::kMemoryOnly}));
}

TEST(Order, AtTheSpillLimitBlocksThatNeedNoWriteLeaveInsteadOfTheOldest) {
  coordinator::StoreConfig config = plain_pool(4 * kMiB);
  config.spill.limit = 2 * kMiB;
  const TestStore store(config);
  const Client client = store.attach();
  ASSERT_OK(client.put("copied", pattern(1900 * kKiB, 1)));
  ASSERT_OK(client.create("usurper", 4 * kMiB, {.level = Level::kMemoryOnly}));
  ASSERT_OK(client.put("oldest", pattern(kMiB, 2)));
  ASSERT_OK(client.put("droppable", pattern(kMiB, 3), {.level = Level::kMemoryOnly}));
  ASSERT_TRUE(client.get("copied")->in_shared_memory());

  ASSERT_OK(client.put("new", pattern(2500 * kKiB, 4)));

  EXPECT_FALSE(client.contains("droppable"));
  EXPECT_FALSE(client.info("copied")->in_memory);
  EXPECT_TRUE(client.info("oldest")->in_memory);
  EXPECT_EQ(client.put("one too many", pattern(kMiB, 5)).code(), Code::kNoSpace);
}

TEST(Order, ALargeRequestDropsNothingUntilTheWritesThatItNeedsHaveSucceeded) {
  for (const bool disk_full : {true, false}) {
    coordinator::StoreConfig config = plain_pool(8 * kMiB);
    config.spill.limit = disk_full ? 512 * kKiB : 0;
    const TestStore store(config);
    const Client client = store.attach();
    for (int i = 0; i < 1024; ++i)
      ASSERT_OK(
          client.put(std::to_string(i), std::string(kKiB, 'x'), {.level = Level::kMemoryOnly}));
    for (int i = 0; i < 7; ++i)
      ASSERT_OK(client.put("large" + std::to_string(i), pattern(kMiB, i)));

    EXPECT_EQ(client.create("new", 4 * kMiB).code(), disk_full ? Code::kNoSpace : Code::kOk);
    EXPECT_EQ(store.report().counters.drops, disk_full ? 0U : 1024U);
    EXPECT_EQ(store.report().counters.evictions, disk_full ? 0U : 1027U);
  }
}

TEST(Life, NoStageLosesASealedBlockOrIsOnTwoQueues) {
  int reachable = 0;
  for (std::uint32_t bits = 0; bits < 8 * 8 * 8 * 4; ++bits) {
    const store::Condition condition{
        static_cast<store::Phase>(bits % 8), static_cast<store::Place>(bits / 8 % 8),
        static_cast<store::Copy>(bits / 64 % 8), static_cast<std::uint8_t>(bits / 512)};
    if (!store::is_reachable(condition)) continue;
    ++reachable;
    SCOPED_TRACE(bits);
    EXPECT_TRUE(condition.phase != store::Phase::kSealed || store::is_cached(condition) ||
                store::is_on_disk(condition));
    EXPECT_LE(store::is_watched(condition) + store::awaits_placement(condition) +
                  (condition.place == store::Place::kAwaitingRead) +
                  (condition.copy == store::Copy::kQueued) + store::is_deferred(condition),
              1);
    EXPECT_FALSE(condition.moving() && condition.copy == store::Copy::kWriting);
    EXPECT_FALSE(store::is_being_moved_or_read(condition) &&
                 store::after(condition, store::Step::kFree));
  }
  EXPECT_GT(reachable, 20);
}

}  // namespace
}  // namespace spillway::testing
