#include <map>
#include <random>
#include <thread>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

constexpr PutOptions kDroppable{.level = Level::kMemoryOnly};

void fill(const Client& client, int count, std::uint64_t size,
          const PutOptions& options = kDroppable) {
  for (int i = 0; i < count; ++i)
    client.put(std::to_string(i), pattern(size, i), options).throw_if_error();
}

std::vector<View> views_of(const Client& client, std::initializer_list<int> blocks) {
  std::vector<View> views;
  for (const int block : blocks) views.push_back(client.get(std::to_string(block)).value());
  return views;
}

void expect_survivors_whole(const Client& client, int count) {
  for (int i = 0; i < count; ++i) {
    const Result<View> view = client.get(std::to_string(i), {.promote = false});
    EXPECT_TRUE(view.code() == Code::kNotFound || is_pattern(view->bytes(), i)) << i;
  }
}

TEST(Compaction, PlacesWhateverTheLedgerAdmitsAndLosesNothing) {
  for (const unsigned seed : {1, 2, 3}) {
    constexpr std::uint64_t kPool = 3 * kMiB;
    const TestStore store(kPool);
    const Client client = store.attach();
    std::mt19937 random(seed);
    std::map<int, std::uint64_t> sizes;
    for (int step = 0; step < 400; ++step) {
      const std::array<std::uint64_t, 5> limits{300, 300, 70 * kKiB, 70 * kKiB, 900 * kKiB};
      const std::uint64_t limit = limits[random() % limits.size()];
      const std::uint64_t size = limit - random() % (limit / 8);
      const bool streamed = random() % 4 == 0;
      while (store.report().on_heap.free < size * (streamed ? 3 : 2) / 2 + 4 * kKiB) {
        const auto victim =
            std::next(sizes.begin(), static_cast<std::ptrdiff_t>(random() % sizes.size()));
        ASSERT_OK(client.remove(std::to_string(victim->first)));
        sizes.erase(victim);
      }
      const std::vector<std::byte> bytes = pattern(size, step);
      const std::uint64_t first = streamed ? size / 2 : size;
      StreamWriter stream = client.create_stream(std::to_string(step), kDroppable, first).value();
      ASSERT_OK(stream.write(std::span(bytes).first(first)));
      ASSERT_OK(stream.write(std::span(bytes).subspan(first)));
      ASSERT_OK(stream.seal());
      sizes[step] = size;
    }
    expect_survivors_whole(client, 400);
    EXPECT_EQ(store.report().counters.evictions, 0U);
    EXPECT_GT(store.report().counters.compactions, 5U);
  }
}

TEST(Compaction, LetsAStreamGrowIntoAllThatIsFree) {
  coordinator::StoreConfig config = plain_pool(8 * kMiB);
  config.unroll_growth = 1.0001;
  const TestStore store(config);
  const Client client = store.attach();
  fill(client, 8, 256 * kKiB);
  const std::vector<std::byte> bytes = pattern(6 * kMiB - 8 * kKiB, 99);
  StreamWriter stream = client.create_stream("stream", kDroppable, 4 * kMiB).value();
  for (int i = 8; i < 16; ++i)
    ASSERT_OK(client.put(std::to_string(i), pattern(256 * kKiB, i), kDroppable));
  for (int i = 0; i < 16; i += 2) ASSERT_OK(client.remove(std::to_string(i)));
  ASSERT_OK(stream.write(std::span(bytes).first(4 * kMiB)));
  ASSERT_OK(stream.write(std::span(bytes).subspan(4 * kMiB)));
  EXPECT_TRUE(is_pattern(stream.seal_to_view()->bytes(), 99));
  expect_survivors_whole(client, 16);
  EXPECT_EQ(store.report().counters.evictions, 0U);
}

TEST(Compaction, MovesBlocksPastViewsToClearARange) {
  const TestStore store(64 * kMiB);
  const Client client = store.attach();
  fill(client, 256, 256 * kKiB);
  for (int i = 0; i < 256; ++i) ASSERT_OK(client.get(std::to_string(i * 37 % 256)));
  const std::vector<View> views = views_of(client, {60, 135, 210});

  EXPECT_OK(client.start_task()->allocate(16 * kMiB));

  EXPECT_EQ(store.report().counters.evictions, 64U);
  expect_survivors_whole(client, 256);
}

TEST(Compaction, AmongTinyBlocksMovesAboutAsMuchAsItPlaces) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  constexpr int kCount = 16384;
  fill(client, kCount, 256);
  for (int i = 0; i < kCount; ++i) ASSERT_OK(client.get(std::to_string(i * 7919 % kCount)));
  for (int i = 0; i < 16; ++i)
    ASSERT_OK(client.put("large" + std::to_string(i), pattern(64 * kKiB, 0), kDroppable));
  EXPECT_GT(store.report().counters.compacted_bytes, 0U);
  EXPECT_LT(store.report().counters.compacted_bytes, 2 * 16 * 64 * kKiB);
  expect_survivors_whole(client, kCount);
}

// The only range is taken by one large block, which fits nowhere else.
TEST(Compaction, AsALastResortEvictsWhatStandsInTheOnlyRange) {
  for (const Level level : {Level::kMemoryOnly, Level::kMemoryAndDiskSer}) {
    const TestStore store(8 * kMiB);
    const Client client = store.attach();
    ASSERT_OK(client.put("hot", pattern(3 * kMiB, 99), {.level = level}));
    fill(client, 20, 256 * kKiB);
    const std::vector<View> views = views_of(client, {0, 5, 10, 15, 19});
    ASSERT_OK(client.get("hot"));

    const Result<Writer> writer = client.create("new", 2 * kMiB, kDroppable);

    ASSERT_OK(writer);
    const Result<View> hot = client.get("hot", {.promote = false});
    EXPECT_TRUE(level == Level::kMemoryOnly ? hot.code() == Code::kNotFound
                                            : is_pattern(hot->bytes(), 99));
  }
}

TEST(Compaction, WhatCannotBePlacedEvictsNothing) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  const std::vector<std::byte> large = pattern(6 * kMiB, 99);
  ASSERT_OK(client.put("spilled", large));
  fill(client, 64, 256 * kKiB);
  std::vector<View> views;
  for (int i = 0; i < 64; i += 6) views.push_back(client.get(std::to_string(i)).value());
  const std::uint64_t evictions = store.report().counters.evictions;

  EXPECT_FALSE(client.get("spilled")->in_shared_memory());
  EXPECT_EQ(client.prefetch(std::vector<std::string>{"spilled"}).value(), 0U);
  EXPECT_EQ(client.put("new", large, kDroppable).code(), Code::kNoMemory);
  EXPECT_OK(client.put("new", large));
  const Result<Page> page = client.start_task()->allocate(6 * kMiB);
  EXPECT_NE(page.message().find("immovable"), std::string::npos) << page.message();
  StreamWriter stream = client.create_stream("stream", kDroppable, 0).value();
  EXPECT_EQ(stream.write(large).code(), Code::kNoMemory);

  EXPECT_EQ(store.report().counters.evictions, evictions);
}

TEST(Compaction, ABlockThatMustStayInTheOnlyRangeEvictsNothing) {
  for (const bool held : {false, true}) {
    const TestStore store(16 * kMiB);
    const Client client = store.attach();
    const PutOptions options{.level = Level::kMemoryOnly, .group = held ? "" : "own"};
    ASSERT_OK(client.put("kept", pattern(6 * kMiB, 99), options));
    fill(client, 40, 256 * kKiB);
    const std::vector<View> views = views_of(client, {8, 24});
    const Hold hold = held ? client.hold("kept").value() : Hold();

    EXPECT_EQ(client.create("new", 5 * kMiB, options).code(), Code::kNoMemory);
    EXPECT_EQ(store.report().counters.evictions, 0U);
  }
}

// Each reader is almost always viewing its own block, and together they leave no range.
TEST(Compaction, WaitsOutViewsThatComeAndGo) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  fill(client, 256, 64 * kKiB);
  std::atomic<int> started = 0;
  std::vector<std::jthread> readers;
  for (int block = 16; block < 256; block += 32) {
    readers.emplace_back([&, block, reader = store.attach()](const std::stop_token& stop) {
      for (bool first = true; !stop.stop_requested(); first = false) {
        const View view = reader.get(std::to_string(block)).value();
        started += first ? 1 : 0;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        ASSERT_TRUE(is_pattern(view.bytes(), block));
      }
    });
  }
  ASSERT_TRUE(eventually([&] { return started == 8; }));
  // A reader that loses its processor makes its view last, so one try in a few may be refused.
  int placed = 0;
  for (int i = 0; i < 5; ++i) {
    Task task = client.start_task().value();
    const Result<Page> page = task.allocate(4 * kMiB);
    if (page) fill_pattern(page->bytes(), 1000);
    placed += page ? 1 : 0;
  }
  EXPECT_GE(placed, 3);
}

}  // namespace
}  // namespace spillway::testing
