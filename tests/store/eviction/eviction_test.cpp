#include <gmock/gmock.h>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// A pool that four blocks fill, oldest first.
class FullPool : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kBlock = 256 * kKiB;

  FullPool() {
    for (const char* name : {"a", "b", "c", "d"}) put(name, 1).throw_if_error();
  }
  Status put(const std::string& name, std::uint64_t blocks, const PutOptions& options = {}) {
    return client.put(name, pattern(blocks * kBlock, name[0]), options);
  }

  TestStore store{4 * kBlock};
  std::vector<std::string> evicted;
  Client client = store.attach(
      {.on_eviction = [this](const Eviction& eviction) { evicted.push_back(eviction.name); }});
};

TEST_F(FullPool, GetsInAnyProcessCountAsUseAndQueriesDoNot) {
  EXPECT_EQ(Child([&] { EXPECT_OK(client.get("a")); }).wait(), 0);
  ASSERT_TRUE(client.contains("b") && client.info("b") && client.list() && client.report());
  ASSERT_OK(put("e", 4));
  EXPECT_THAT(evicted, ElementsAre("b", "c", "d", "a"));
}

TEST_F(FullPool, APinnedBlockIsPassedOverAndKeepsItsPlaceInTheOrder) {
  Hold hold = client.hold("a").value();
  for (const char* name : {"b", "c", "d"}) ASSERT_OK(client.get(name));
  EXPECT_EQ(put("all", 4, {.level = Level::kMemoryOnly}).code(), Code::kNoMemory);
  EXPECT_THAT(evicted, IsEmpty());
  ASSERT_OK(put("e", 1));
  hold = {};
  ASSERT_OK(put("f", 2));
  EXPECT_THAT(evicted, ElementsAre("b", "a", "c"));
}

TEST_F(FullPool, ABlockSealedToAViewCannotBeEvicted) {
  const View view =
      client.create("e", 4 * kBlock, {.level = Level::kMemoryOnly})->seal_to_view().value();
  EXPECT_EQ(put("f", 1, {.level = Level::kMemoryOnly}).code(), Code::kNoMemory);
  EXPECT_TRUE(view.in_shared_memory());
}

TEST_F(FullPool, AGetPromotesUnlessToldNotTo) {
  ASSERT_OK(put("e", 1));
  const View copy = client.get("a", {.promote = false}).value();
  EXPECT_FALSE(copy.in_shared_memory());
  EXPECT_TRUE(is_pattern(copy.bytes(), 'a'));
  EXPECT_THAT(evicted, ElementsAre("a"));

  EXPECT_TRUE(client.get("a")->in_shared_memory());
  EXPECT_THAT(evicted, ElementsAre("a", "b"));
  EXPECT_TRUE(client.info("a")->on_disk);
}

TEST_F(FullPool, PrefetchPromotesWhatFitsWithoutEvictingItsOwnList) {
  ASSERT_OK(put("e", 1));
  ASSERT_OK(put("f", 3));
  const std::vector<std::string> names{"a", "unknown", "e", "b", "c", "d"};
  Child other([&] { EXPECT_EQ(client.prefetch(names).value(), 3); });
  ASSERT_EQ(other.wait(), 0);
  for (const char* name : {"a", "b", "c", "e"}) {
    EXPECT_TRUE(eventually([&] { return client.info(name)->in_memory; })) << name;
    EXPECT_TRUE(is_pattern(client.get(name)->bytes(), name[0]));
  }
  EXPECT_FALSE(client.info("d")->in_memory);
  EXPECT_EQ(store.report().disk.restored_blocks, 3);
}

TEST_F(FullPool, ColdBlocksAreWrittenEarlyAndStayInMemory) {
  EXPECT_TRUE(eventually([&] { return client.info("a")->on_disk; }));
  EXPECT_TRUE(client.info("a")->in_memory);
  EXPECT_FALSE(client.info("d")->on_disk);
  EXPECT_EQ(store.report().counters.evictions, 0);
}

}  // namespace
}  // namespace spillway::testing
