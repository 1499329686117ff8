#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

Status append_pattern(StreamWriter& writer, std::uint64_t size, std::uint64_t seed) {
  std::vector<std::byte> piece(size);
  fill_pattern(piece, seed, writer.size());
  return writer.write(piece);
}

TEST(Unrolling, ReservesAsSparkDoesAndSealsAtTheExactSize) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  StreamWriter writer = client.create_stream("a").value();
  EXPECT_EQ(store.report().on_heap.storage_used, kMiB);
  ASSERT_OK(append_pattern(writer, kMiB, 1));
  EXPECT_EQ(store.report().on_heap.storage_used, kMiB);
  ASSERT_OK(append_pattern(writer, kMiB, 1));
  EXPECT_EQ(store.report().on_heap.storage_used, 3 * kMiB);
  ASSERT_OK(writer.seal());
  EXPECT_EQ(store.report().on_heap.storage_used, 2 * kMiB);
  EXPECT_EQ(Child([&] { EXPECT_TRUE(is_pattern(client.get("a")->bytes(), 1)); }).wait(), 0);
}

TEST(Unrolling, GrowsPastItsNeighboursInLinearTime) {
  const TestStore store(32 * kMiB);
  const Client client = store.attach();
  StreamWriter writer = client.create_stream("a", {.level = Level::kMemoryOnly}, 100).value();
  for (int i = 0; i < 200; ++i) {
    ASSERT_OK(append_pattern(writer, 100'003, 1));
    ASSERT_OK(client.put(std::to_string(i), pattern(9000, i)));
  }
  const View view = writer.seal_to_view().value();
  EXPECT_EQ(view.size(), 200 * 100'003);
  EXPECT_TRUE(is_pattern(view.bytes(), 1));
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(is_pattern(client.get(std::to_string(i))->bytes(), i));
  EXPECT_GT(store.report().counters.compacted_bytes, 0);
  EXPECT_LT(store.report().counters.compacted_bytes, 4 * view.size());
}

TEST(Unrolling, ContinuesToDiskAndGivesItsMemoryBack) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  StreamWriter writer = client.create_stream("a").value();
  for (const std::uint64_t size : {2 * kMiB + 7, kMiB, kMiB - 7, 3 * kMiB + 1, std::uint64_t{5}}) {
    ASSERT_OK(append_pattern(writer, size, 1));
  }
  EXPECT_FALSE(writer.in_shared_memory());
  EXPECT_EQ(store.report().on_heap.storage_used, 0);
  const View view = writer.seal_to_view().value();
  EXPECT_EQ(view.size(), 7 * kMiB + 6);
  EXPECT_TRUE(is_pattern(view.bytes(), 1));
}

TEST(Unrolling, WithoutDiskHandsBackWhatWasWritten) {
  const TestStore store(4 * kMiB);
  StreamWriter writer = store.attach().create_stream("a", {.level = Level::kMemoryOnly}).value();
  ASSERT_OK(append_pattern(writer, 2 * kMiB, 1));
  EXPECT_EQ(append_pattern(writer, 2 * kMiB, 1).code(), Code::kNoMemory);
  EXPECT_EQ(writer.written().size(), 2 * kMiB);
  EXPECT_TRUE(is_pattern(writer.written(), 1));
}

TEST(StreamReader, SeeksAndReadsOnAfterARemove) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  constexpr std::uint64_t kSize = 3 * kMiB + 11;
  for (const Level level : {Level::kMemoryOnly, Level::kDiskOnly}) {
    ASSERT_OK(client.put("a", pattern(kSize, 1), {.level = level}));
    StreamReader reader = client.open_stream("a").value();
    ASSERT_OK(client.remove("a"));
    std::vector<std::byte> piece(2 * kMiB + 3);
    for (const std::uint64_t from :
         {std::uint64_t{0}, std::uint64_t{5}, 2 * kMiB, kMiB - 1, kSize}) {
      ASSERT_OK(reader.seek(from));
      const std::size_t count = reader.read(piece).value();
      EXPECT_EQ(count, std::min(piece.size(), kSize - from));
      EXPECT_TRUE(is_pattern(std::span(piece).first(count), 1, from));
    }
    EXPECT_EQ(reader.seek(kSize + 1).code(), Code::kInvalidArgument);
  }
  EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes == 0; }));
}

}  // namespace
}  // namespace spillway::testing
