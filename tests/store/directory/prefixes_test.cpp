#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using NameList = std::vector<std::string>;

NameList names_in(const Result<std::vector<BlockInfo>>& blocks) {
  NameList names;
  for (const BlockInfo& block : blocks.value()) names.push_back(block.name);
  return names;
}

TEST(Prefixes, AreBytesWithNoPatternsAndCombineWithAGroup) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const std::string stem(100, 'n');
  for (const std::string& name : NameList{"a", "a/1", "a*", "b/a", stem + "x", stem + "y"})
    ASSERT_OK(client.put(name, "x"));
  ASSERT_OK(client.put("a/2", "x", {.group = "g"}));

  EXPECT_EQ(names_in(client.list({}, "a")), (NameList{"a", "a*", "a/1", "a/2"}));
  EXPECT_EQ(names_in(client.list({}, "a*")), NameList{"a*"});
  EXPECT_EQ(names_in(client.list("g", "a/")), NameList{"a/2"});
  EXPECT_EQ(names_in(client.list("", "a/")), NameList{"a/1"});
  EXPECT_EQ(names_in(client.list({}, stem + "y")), NameList{stem + "y"});
  EXPECT_EQ(client.list({}, "")->size(), 7);
  EXPECT_TRUE(client.list({}, std::string(300, 'n'))->empty());

  EXPECT_EQ(client.remove_prefix(stem + "x").value(), 1);
  EXPECT_EQ(client.remove_prefix("a/").value(), 2);
  EXPECT_EQ(client.remove_prefix("a/").value(), 0);
  EXPECT_EQ(client.remove_prefix("").code(), Code::kInvalidArgument);
  EXPECT_EQ(names_in(client.list()), (NameList{"a", "a*", "b/a", stem + "y"}));
}

TEST(Prefixes, RemovalTakesMemoryAndDiskAndLeavesViewsAndWriters) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("old/viewed", pattern(1000, 1)));
  ASSERT_OK(client.put("old/disk", "x", {.level = Level::kDiskOnly}));
  for (int i = 0; i < 2000; ++i)
    ASSERT_OK(client.put((i % 2 == 0 ? "old/" : "new/") + std::to_string(i), "x"));
  const View view = client.get("old/viewed").value();
  Writer writer = client.create("old/unsealed", 1).value();

  EXPECT_EQ(client.remove_prefix("old/").value(), 1002);
  EXPECT_TRUE(is_pattern(view.bytes(), 1));
  EXPECT_OK(writer.seal());
  EXPECT_EQ(client.list()->size(), 1001);
  EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes == 0; }));
}

}  // namespace
}  // namespace spillway::testing
