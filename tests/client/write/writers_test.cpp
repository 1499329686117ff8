#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

Result<View> stream_text(Claim& claim, std::string_view text) {
  StreamWriter stream = claim.create_stream().value();
  EXPECT_EQ(stream.size(), 0);
  EXPECT_OK(stream.write(text));
  return stream.seal_to_view();
}

TEST(Writers, OfEveryKindLoseToABlockSealedMeanwhile) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  for (const Level level : {Level::kMemoryOnly, Level::kDiskOnly}) {
    Writer writer = client.create("x", 3, {.level = level}).value();
    StreamWriter stream = client.create_stream("y", {.level = level, .owned = true}).value();
    ASSERT_OK(stream.write("old"));
    for (const char* name : {"x", "y"}) ASSERT_OK(client.put(name, "newer", {.replace = true}));

    EXPECT_EQ(writer.seal().code(), Code::kAlreadyExists);
    EXPECT_EQ(writer.seal_to_view().code(), Code::kAlreadyExists);
    EXPECT_EQ(stream.seal().code(), Code::kAlreadyExists);
    for (const char* name : {"x", "y"}) {
      EXPECT_EQ(client.get(name)->text(), "newer");
      ASSERT_OK(client.remove(name));
    }

    EXPECT_EQ(writer.seal_to_view()->size(), 3);
    EXPECT_EQ(stream.seal_to_view()->text(), "old");
    for (const char* name : {"x", "y"}) ASSERT_OK(client.remove(name));
  }
}

TEST(Writers, ASlowComputationReturnsTheBlockThatOvertookIt) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Result<View> view = client.get_or_compute("x", [&](Claim claim) {
    EXPECT_OK(store.attach().put("x", "theirs", {.replace = true}));
    return stream_text(claim, "ours");
  });
  EXPECT_EQ(view->text(), "theirs");
}

TEST(Writers, AClaimThatGetsNoPrivateBufferIsAsItWas) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Result<View> view = client.get_or_compute("x", [&](Claim claim) {
    EXPECT_EQ(claim.create(std::uint64_t{1} << 49U, TypeTag{7}).code(), Code::kNoMemory);
    return stream_text(claim, "bytes");
  });
  EXPECT_EQ(view->text(), "bytes");
  EXPECT_EQ(view->type(), kRawBytes);
}

TEST(Writers, AStreamThatCannotGoToDiskKeepsWhatItHas) {
  TestStore store(4 * kMiB);
  const Client client = store.attach({.timeout = Timeout(50)});
  const std::vector<std::byte> first = pattern(2 * kMiB, 1);
  StreamWriter stream = client.create_stream("x", {}, first.size()).value();
  ASSERT_OK(stream.write(first));
  store.kill_coordinator();

  EXPECT_EQ(stream.write(pattern(3 * kMiB, 2)).code(), Code::kTimedOut);

  EXPECT_TRUE(stream.in_shared_memory());
  EXPECT_EQ(stream.size(), first.size());
  EXPECT_TRUE(is_pattern(stream.seal_to_view()->bytes(), 1));
  store.start_coordinator();
}

TEST(Writers, AStreamThatWaitedInVainForCompactionKeepsWhatItHas) {
  TestStore store(4 * kMiB);
  const Client client = store.attach({.timeout = Timeout(50)});
  StreamWriter stream = client.create_stream("x", {}, 64).value();
  ASSERT_OK(stream.write("first"));
  ASSERT_OK(client.put("in the way", "bytes"));
  store.kill_coordinator();

  EXPECT_EQ(stream.write(pattern(kMiB, 2)).code(), Code::kTimedOut);

  EXPECT_OK(stream.write(" and second"));
  EXPECT_EQ(stream.seal_to_view()->text(), "first and second");
  store.start_coordinator();
}

}  // namespace
}  // namespace spillway::testing
