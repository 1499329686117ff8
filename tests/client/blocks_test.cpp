#include <gmock/gmock.h>

#include <cstring>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

TEST(Blocks, AreInvisibleUntilSealedAndThenReadInPlaceByAnotherProcess) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  Writer writer = client.create("a", 1000).value();
  fill_pattern(writer.bytes(), 1);
  EXPECT_EQ(client.get("a").code(), Code::kNotFound);
  EXPECT_EQ(client.create("a", 1).code(), Code::kAlreadyExists);
  std::byte* const written = writer.bytes().data();
  ASSERT_OK(writer.seal());
  EXPECT_EQ(writer.seal().code(), Code::kInvalidArgument);

  const Latch viewing;
  const Latch changed;
  Child reader([&] {
    const View view = store.attach().get("a").value();
    EXPECT_TRUE(is_pattern(view.bytes(), 1));
    viewing.post();
    ASSERT_TRUE(changed.wait());
    EXPECT_TRUE(is_pattern(view.bytes(), 2)) << "the view is a copy";
  });
  ASSERT_TRUE(viewing.wait());
  fill_pattern({written, 1000}, 2);  // Against the contract, to show that the bytes are the same.
  changed.post();
  EXPECT_EQ(reader.wait(), 0);
}

TEST(Blocks, OfMixedSizesSurviveSpillRestoreAndCompaction) {
  const TestStore store(8 * kMiB);
  const Client client = store.attach();
  const auto size_of = [](std::uint64_t i) {
    return i * i * 7919 % (i % 10 == 0 ? 3 * kMiB : 90 * kKiB);
  };
  for (std::uint64_t i = 0; i < 300; ++i)
    ASSERT_OK(client.put(std::to_string(i), pattern(size_of(i), i)));
  for (std::uint64_t step = 0; step < 300; ++step) {
    const std::uint64_t i = step * 77 % 300;
    const View view = client.get(std::to_string(i)).value();
    ASSERT_EQ(view.size(), size_of(i));
    ASSERT_TRUE(view.in_shared_memory());
    ASSERT_TRUE(is_pattern(view.bytes(), i)) << i;
  }
  const StoreReport report = store.report();
  EXPECT_GT(report.disk.restored_bytes, 8 * kMiB);
  EXPECT_GT(report.counters.compacted_bytes, 0);
  EXPECT_EQ(report.counters.drops, 0);
}

TEST(Blocks, LargerThanThePoolGoToDiskAndBack) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("put", pattern(9 * kMiB + 1, 1)));
  Writer writer = client.create("created", 5 * kMiB).value();
  EXPECT_FALSE(writer.in_shared_memory());
  fill_pattern(writer.bytes(), 2);
  ASSERT_OK(writer.seal());

  const View put = client.get("put").value();
  EXPECT_FALSE(put.in_shared_memory());
  EXPECT_EQ(put.size(), 9 * kMiB + 1);
  EXPECT_TRUE(is_pattern(put.bytes(), 1));
  EXPECT_TRUE(is_pattern(client.get("created")->bytes(), 2));
  EXPECT_EQ(store.report().on_heap.storage_used, 0);

  const Status refused = client.put("x", pattern(5 * kMiB, 3), {.level = Level::kMemoryOnly});
  EXPECT_EQ(refused.code(), Code::kNoMemory);
  EXPECT_THAT(refused.message(), HasSubstr("4.0 MiB free"));
  EXPECT_EQ(store.report().last_refusal, refused.message());
}

}  // namespace
}  // namespace spillway::testing
