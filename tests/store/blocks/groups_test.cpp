#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

TEST(Groups, SparksPartitionNamesImplyOneAndAnyPutMayNameOne) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  for (const auto& [name, group] :
       std::initializer_list<std::pair<const char*, const char*>>{{"rdd_42_7", "rdd_42"},
                                                                  {"rdd_42", ""},
                                                                  {"rdd_x_7", ""},
                                                                  {"rdd_1_2_3", ""},
                                                                  {"rdd__1", ""}}) {
    ASSERT_OK(client.put(name, "x"));
    EXPECT_EQ(client.info(name)->group, group) << name;
  }
  ASSERT_OK(client.put("rdd_42_8", "x", {.group = "other"}));
  EXPECT_EQ(client.list("other")->at(0).name, "rdd_42_8");
  EXPECT_EQ(client.list("")->size(), 4);
}

TEST(Groups, ABlockGoesToDiskRatherThanEvictItsOwn) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.expect_blocks("epoch", 8));
  Child writer([&] {
    for (int i = 0; i < 6; ++i)
      ASSERT_OK(client.put("s" + std::to_string(i), pattern(kMiB / 4, i), {.group = "epoch"}));
  });
  ASSERT_EQ(writer.wait(), 0);

  const StoreReport report = store.report();
  EXPECT_EQ(report.counters.evictions, 0);
  const GroupReport& group = report.groups.at(0);
  EXPECT_EQ(group.blocks, 6);
  EXPECT_EQ(group.cached_blocks, 4);
  EXPECT_EQ(group.expected_blocks, 8);
  EXPECT_EQ(group.memory_bytes, kMiB);
  EXPECT_EQ(group.disk_bytes, kMiB / 2);
  EXPECT_FALSE(client.get("s5")->in_shared_memory());
}

TEST(Groups, RemovingOneTakesItsBlocksFromMemoryAndDiskAndNoOthers) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("kept", "x"));
  ASSERT_OK(client.expect_blocks("g", 9));
  for (int i = 0; i < 4; ++i) {
    ASSERT_OK(client.put(std::to_string(i), "x",
                         {.level = i < 2 ? Level::kDiskOnly : Level::kMemoryOnly, .group = "g"}));
  }
  EXPECT_EQ(client.remove_group("g").value(), 4);
  EXPECT_EQ(client.remove_group("g").value(), 0);
  EXPECT_EQ(client.list()->size(), 1);
  EXPECT_EQ(store.report().groups.size(), 1);
  EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes == 0; }));
}

}  // namespace
}  // namespace spillway::testing
