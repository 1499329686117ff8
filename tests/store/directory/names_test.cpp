#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

Words awkward_names() {
  return {"../../x",         "a/b",        "/",       "%s%n", "{0}{", "<script>",
          "it's \"quoted\"", "two\nlines", "\x1b[2J", "猫",   "a",    std::string("a\0b", 3)};
}

TEST(Names, AreNeverPathsAndSurviveASpillAndARestart) {
  const ScratchDirectory root;
  StoreConfig config = plain_pool(kMiB);
  config.spill_directories = {root.path() + "/deep/down"};
  TestStore store(config);
  const Client client = store.attach();
  for (const std::string& name : awkward_names()) {
    ASSERT_OK(put_block(client, name, kMiB / 2, {.group = name}));
  }
  store.start_coordinator();
  for (const std::string& name : awkward_names()) {
    EXPECT_TRUE(reads_back(client, name, kMiB / 2));
    EXPECT_EQ(client.list(name)->at(0).name, name);
  }
  for (const auto& entry : fs::recursive_directory_iterator(root.path())) {
    EXPECT_THAT(entry.path().filename().string(),
                ::testing::MatchesRegex(
                    "deep|down|blockmgr-.*|owner|fence|reserve|[0-9a-f]{2}|spill_[0-9]+"));
  }
}

TEST(Names, AreTextOnOneLineInErrorsAndInTheLog) {
  const Served served({"--memory", "1m", "--log-level", "warn", "--io", "threads"});
  const Client client = served.attach();
  const std::string name = "%s%n {0}{ <b>\"\n\x1b[2J";
  const std::string shown = R"('%s%n {0}{ <b>"\x0a\x1b[2J')";
  EXPECT_TRUE(fails_with(client.get(name), Code::kNotFound, {shown}));
  EXPECT_TRUE(fails_with(client.get(name, {.wait = Timeout(1)}), Code::kTimedOut, {shown}));
  EXPECT_TRUE(fails_with(put_block(client, name, 2 * kMiB, kInMemory), Code::kNoMemory, {shown}));
  ASSERT_OK(put_block(client, name, kMiB, kInMemory));
  EXPECT_TRUE(fails_with(client.put(name, ""), Code::kAlreadyExists, {shown}));
  ASSERT_OK(put_block(client, "next", kMiB));
  EXPECT_TRUE(eventually([&] { return says(served.server.err(), {"dropped block " + shown}); }))
      << served.server.err();
}

TEST(Names, OfEveryLengthUpToTheLimitAreKeptWholeAndApart) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  Words names;
  for (std::size_t length = 1; length <= kMaxNameLength; ++length) {
    for (const char last : {'a', 'b'}) names.push_back(std::string(length - 1, 'a') + last);
  }
  for (const std::string& name : names) ASSERT_OK(put_block(client, name, 8192, {.group = name}));
  for (const std::string& name : names) {
    ASSERT_TRUE(reads_back(client, name, 8192));
    ASSERT_EQ(client.info(name)->group, name);
  }
}

TEST(Names, BeyondTheLimitAreRefusedByEveryCallAndNeverCutShort) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const std::string longest(kMaxNameLength, 'n');
  ASSERT_OK(client.put(longest, "kept", {.group = longest, .owned = true}));
  // The second length is 255 again in one byte.
  for (const std::string& name : {longest + "n", longest + std::string(256, 'n')}) {
    EXPECT_FALSE(client.contains(name));
    for (const Status& refused :
         {client.put(name, ""), client.put("a", "", {.group = name}), client.get(name).status(),
          client.create(name, 1).status(), client.create_stream(name).status(),
          client.hold(name).status(), client.open_stream(name).status(), client.info(name).status(),
          client.prefetch({&name, 1}).status(), client.get_or_compute(name, {}).status(),
          client.own(name), client.disown(name), client.remove(name),
          client.remove_group(name).status(), client.expect_blocks(name, 1)}) {
      EXPECT_TRUE(
          fails_with(refused, Code::kInvalidArgument, {"255", std::to_string(name.size())}));
    }
  }
  EXPECT_EQ(client.get(longest)->text(), "kept");
}

TEST(Names, OfStoresMayDifferInTheirLastPossibleCharacter) {
  StoreConfig config = plain_pool(kMiB);
  config.store = unique_store_name();
  config.store.resize(segment::kMaxStoreNameLength, 'a');
  const TestStore first(config);
  config.store.back() = 'b';
  const TestStore second(config);
  EXPECT_NE(first.attach().store_id(), second.attach().store_id());
  EXPECT_TRUE(fails_with(Client::attach(first.name() + "a"), Code::kInvalidArgument, {"128"}));
  EXPECT_TRUE(fails_with(Client::attach("../" + first.name()), Code::kInvalidArgument, {".."}));
}

}  // namespace
}  // namespace spillway::testing
