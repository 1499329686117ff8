#include <gmock/gmock.h>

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

TEST(Blocks, AnAbortedWriterGivesBackItsNameAndItsMemory) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  {
    const Writer writer = client.create("a", 1000).value();
    EXPECT_EQ(store.report().on_heap.in_flight, 1024);
    EXPECT_EQ(store.report().workers.at(0).unsealed_bytes, 1024);
  }
  ASSERT_OK(client.put("a", "again"));
  EXPECT_EQ(store.report().on_heap.storage_used, 64);
  EXPECT_EQ(client.put("a", "twice").code(), Code::kAlreadyExists);
  EXPECT_EQ(client.get("a")->text(), "again");
}

TEST(Blocks, AShrunkWriterIsChargedItsFinalSize) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  for (const std::uint64_t size : {0, 100}) {
    Writer writer = client.create("s" + std::to_string(size), kMiB / 2).value();
    EXPECT_EQ(writer.shrink(kMiB).code(), Code::kInvalidArgument);
    ASSERT_OK(writer.shrink(size));
    EXPECT_EQ(writer.seal_to_view()->size(), size);
  }
  EXPECT_EQ(store.report().on_heap.storage_used, 128);
}

TEST(Blocks, RemovingAPinnedOneFreesTheNameNowAndTheBytesWithTheLastPin) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a", pattern(4096, 1)));
  std::vector<View> views;
  std::vector<Hold> holds;
  for (int i = 0; i < 40; ++i) {  // More than a pin's shared counters hold.
    views.push_back(client.get("a").value());
    holds.push_back(client.hold("a").value());
  }
  ASSERT_OK(client.remove("a"));
  EXPECT_EQ(client.remove("a").code(), Code::kNotFound);
  ASSERT_OK(client.put("a", pattern(64, 2)));
  holds.clear();
  views.resize(1);
  EXPECT_TRUE(is_pattern(views[0].bytes(), 1));
  EXPECT_EQ(store.report().on_heap.storage_used, 4096 + 64);
  views.clear();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.storage_used == 64; }));
}

TEST(Blocks, AWaitingGetWakesAtTheSealOrTimesOut) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  EXPECT_EQ(client.get("late", {.wait = Timeout(10)}).code(), Code::kTimedOut);
  Child reader([&] { EXPECT_EQ(client.get("late", {.wait = kForever})->text(), "here"); });
  ASSERT_TRUE(eventually([&] { return store.report().workers.back().waiting_for == "block"; }));
  ASSERT_OK(client.put("late", "here"));
  EXPECT_EQ(reader.wait(), 0);

  const Client impatient = store.attach({.interrupted = [] { return true; }});
  EXPECT_EQ(impatient.get("never", {.wait = kForever}).code(), Code::kInterrupted);
}

TEST(Blocks, AReplacedNameIsNeverAbsentForAReader) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("config", "0"));
  const Latch reading;
  Child reader([&] {
    reading.post();
    for (int last = 0; last < 5000;) {
      const int seen = std::stoi(std::string(client.get("config").value().text()));
      ASSERT_GE(seen, last);
      last = seen;
    }
  });
  ASSERT_TRUE(reading.wait());
  for (int i = 1; i <= 5000; ++i)
    ASSERT_OK(client.put("config", std::to_string(i), {.replace = true}));
  EXPECT_EQ(reader.wait(), 0);
  EXPECT_EQ(client.list()->size(), 1);
}

TEST(Blocks, AReplacementDoesNotDropTheBlockThatItReplaces) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const PutOptions options{.level = Level::kMemoryOnly, .replace = true};
  ASSERT_OK(client.put("a", pattern(600 * kKiB, 1), options));
  EXPECT_EQ(client.put("a", pattern(600 * kKiB, 2), options).code(), Code::kNoMemory);
  EXPECT_TRUE(is_pattern(client.get("a")->bytes(), 1));
}

TEST(Blocks, LevelsWithReplicasKeepOneCopyAndWarnOnce) {
  const TestStore store(kMiB);
  std::vector<std::string> warnings;
  const Client client =
      store.attach({.on_warning = [&](std::string_view text) { warnings.emplace_back(text); }});
  ASSERT_OK(client.put("a", "x", {.level = Level::kMemoryOnly2}));
  ASSERT_OK(client.put("b", "y", {.level = Level::kDiskOnly3}));
  EXPECT_THAT(warnings, ::testing::ElementsAre(HasSubstr("MEMORY_ONLY_2")));
  EXPECT_EQ(store.report().on_heap.storage_used, 64);
  EXPECT_EQ(client.put("c", "z", {.level = Level::kNone}).code(), Code::kInvalidArgument);
}

TEST(Blocks, OwnedOnesGoWithTheirLastOwnerAndMaySpillMeanwhile) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const Latch written;
  Child writer([&] {
    for (const char* name : {"alone", "shared"})
      ASSERT_OK(client.put(name, pattern(400 * kKiB, 1), {.owned = true}));
    written.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(written.wait());
  EXPECT_EQ(client.disown("shared").code(), Code::kInvalidArgument);
  ASSERT_OK(client.own("shared"));
  ASSERT_OK(client.put("plain", pattern(kMiB, 2)));
  EXPECT_FALSE(client.info("shared")->in_memory);
  EXPECT_EQ(client.own("plain").code(), Code::kInvalidArgument);

  writer.kill();
  ASSERT_TRUE(eventually([&] { return store.report().workers.size() == 1; }));
  EXPECT_FALSE(client.contains("alone"));
  EXPECT_TRUE(is_pattern(client.get("shared")->bytes(), 1));
  ASSERT_OK(client.disown("shared"));
  EXPECT_FALSE(client.contains("shared"));
}

TEST(Blocks, OwnedOnesGoWhenTheirClientDetaches) {
  const TestStore store(kMiB);
  ASSERT_OK(store.attach().put("a", "x", {.owned = true}));
  EXPECT_TRUE(eventually([&] { return store.report().blocks == 0; }));
}

}  // namespace
}  // namespace spillway::testing
