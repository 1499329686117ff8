#include "spillway/typed.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "tests/values/relocation.hpp"

namespace spillway::testing {

struct Trade {
  std::int64_t id;
  double price;
  bool operator==(const Trade&) const = default;
};

namespace {

struct SameShapeAsTrade {
  std::int64_t id;
  double price;
};

static_assert(Record<Trade> && !Record<std::string> && !Record<const char*>);

std::vector<Trade> trades(std::size_t count) {
  std::vector<Trade> all(count);
  for (std::int64_t id = 0; Trade & trade : all) trade = {++id, 0.5};
  return all;
}

void expect_trades(const TestStore& store, std::size_t count) {
  in_another_process(store, [&](const Client& client) {
    const auto array = get_array<Trade>(client, "trades").value();
    EXPECT_TRUE(array.in_shared_memory());
    EXPECT_TRUE(std::ranges::equal(array, trades(count)));
  });
}

// g++ and clang both give these. Programs built at different times must keep agreeing too.
TEST(TypeTag, IsFixedByTheTypeAlone) {
  EXPECT_EQ(type_tag<std::uint64_t>(), 14963895524730764760U);
  EXPECT_EQ(type_tag<Trade>(), 15665024203656854696U);
  EXPECT_EQ((type_tag<std::array<long, 3>>()), 15814321623488898783U);
  EXPECT_EQ(type_tag<const Trade>(), type_tag<Trade>());
}

TEST(Array, IsWrittenInPlaceAndShrunkToItsRecords) {
  const TestStore store(4 * kMiB);
  auto writer = create_array<Trade>(store.attach(), "trades", 10'000).value();
  ASSERT_EQ(writer.records().size(), 10'000U);
  std::ranges::copy(trades(100), writer.records().begin());
  ASSERT_OK(writer.shrink(100));
  ASSERT_OK(writer.seal());

  expect_trades(store, 100);
  EXPECT_EQ(store.report().on_heap.storage_used, 100 * sizeof(Trade));
}

TEST(Array, MayBeEmpty) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_array(client, "trades", trades(0)));
  EXPECT_TRUE(get_array<Trade>(client, "trades")->empty());
}

TEST(Array, ReadAsAnotherTypeIsAnErrorAndLeavesNoPin) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_array(client, "trades", trades(4)));
  ASSERT_OK(client.put("raw", pattern(64, 1)));
  ASSERT_OK(client.put("ragged", pattern(17, 1), {.type = type_tag<Trade>()}));

  EXPECT_EQ(get_array<SameShapeAsTrade>(client, "trades").code(), Code::kWrongType);
  EXPECT_EQ(get_array<Trade>(client, "raw").code(), Code::kWrongType);
  EXPECT_EQ(get_array<Trade>(client, "ragged").code(), Code::kWrongType);
  EXPECT_EQ(get_array<Trade>(client, "absent").code(), Code::kNotFound);
  EXPECT_EQ(store.report().workers.at(0).pins, 0U);
}

TEST(Array, ACountThatOverflowsIsRefused) {
  const TestStore store(4 * kMiB);
  const std::uint64_t wraps_to_one = (std::uint64_t{1} << 60) + 1;
  EXPECT_EQ(create_array<Trade>(store.attach(), "a", wraps_to_one).code(), Code::kInvalidArgument);
}

TEST(Array, SurvivesSpillAndRestoreAtAnotherAddress) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_array(client, "trades", trades(9000), {.level = Level::kMemoryAndDisk}));
  spill_and_displace(client, "trades", 4 * kMiB);
  expect_trades(store, 9000);
}

TEST(Array, SurvivesCompaction) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  put_and_compact(client, "trades", [&] { EXPECT_OK(put_array(client, "trades", trades(9000))); });
  expect_trades(store, 9000);
}

TEST(Array, IsComputedThroughAClaim) {
  const TestStore store(4 * kMiB);
  const auto compute = [](Claim claim) {
    auto writer = create_array<Trade>(std::move(claim), 3).value();
    std::ranges::copy(trades(3), writer.records().begin());
    return writer.seal_to_view();
  };
  EXPECT_OK(ArrayView<Trade>::from(store.attach().get_or_compute("trades", compute)));
  expect_trades(store, 3);
}

}  // namespace
}  // namespace spillway::testing
