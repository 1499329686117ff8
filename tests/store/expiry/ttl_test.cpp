#include <map>
#include <thread>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

constexpr Timeout kInstant(1);
constexpr Timeout kDay = std::chrono::hours(24);

// After this, every block that was sealed with kInstant has expired.
void let_an_instant_pass() {
  const auto end = std::chrono::system_clock::now() + kInstant;
  while (std::chrono::system_clock::now() <= end) std::this_thread::sleep_for(kInstant);
}

using Write = std::function<Status(const Client&, const std::string& name, PutOptions)>;

Status write_stream(const Client& client, const std::string& name, const PutOptions& options,
                    std::size_t size) {
  auto stream = client.create_stream(name, options, 100);
  if (!stream) return stream.status();
  const Status written = stream->write(pattern(size, 1));
  return written ? stream->seal() : written;
}

// For a pool of 1 MiB.
const std::map<std::string, Write> kWaysToWrite{
    {"small",
     [](auto& client, auto& name, auto options) { return client.put(name, "x", options); }},
    {"empty", [](auto& client, auto& name, auto options) { return client.put(name, "", options); }},
    {"large", [](auto& client, auto& name,
                 auto options) { return client.put(name, pattern(10'000, 1), options); }},
    {"owned",
     [](auto& client, auto& name, auto options) {
       options.owned = true;
       return client.put(name, "x", options);
     }},
    {"disk only",
     [](auto& client, auto& name, auto options) {
       options.level = Level::kDiskOnly;
       return client.put(name, "x", options);
     }},
    {"batch",
     [](auto& client, auto& name, auto options) {
       const auto bytes = pattern(100, 1);
       const std::string other = name + " too";
       Status first =
           client.put_many(std::vector<NamedBytes>{{name, bytes}, {other, bytes}}, options)[0];
       (void)client.remove(other);
       return first;
     }},
    {"in place",
     [](auto& client, auto& name, auto options) {
       auto writer = client.create(name, 100, options);
       return writer ? writer->seal() : writer.status();
     }},
    {"in private memory",
     [](auto& client, auto& name, auto options) {
       auto writer = client.create(name, 2 * kMiB, options);
       return writer ? writer->seal() : writer.status();
     }},
    {"stream", [](auto& client, auto& name,
                  auto options) { return write_stream(client, name, options, 1000); }},
    {"stream to disk", [](auto& client, auto& name,
                          auto options) { return write_stream(client, name, options, 2 * kMiB); }},
    {"computed",
     [](auto& client, auto& name, auto options) {
       const auto compute = [](Claim claim) { return claim.create(100).value().seal_to_view(); };
       return client.get_or_compute(name, compute, options).status();
     }},
};

TEST(Ttl, EveryWayToWriteTakesOneAndSucceedsOverAnExpiredName) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  for (const auto& [name, write] : kWaysToWrite) {
    SCOPED_TRACE(name);
    ASSERT_OK(write(client, name, {.ttl = kInstant}));
    let_an_instant_pass();
    EXPECT_FALSE(client.contains(name));

    ASSERT_OK(write(client, name, {.ttl = kDay}));
    const Timeout left = client.info(name).value().ttl.value_or(Timeout::zero());
    EXPECT_GT(left, kDay / 2);
    EXPECT_LE(left, kDay);
    EXPECT_OK(client.get(name));

    ASSERT_OK(client.remove(name));
    ASSERT_OK(write(client, name, {}));
    EXPECT_FALSE(client.info(name).value().ttl);
    EXPECT_LT(client.info(name).value().age, kDay);
  }
}

TEST(Ttl, MustBePositiveAndForeverIsNone) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  for (const auto& [name, write] : kWaysToWrite) {
    for (const Timeout ttl : {Timeout::zero(), Timeout(-1), Timeout::min()})
      EXPECT_EQ(write(client, name, {.ttl = ttl}).code(), Code::kInvalidArgument) << name;
  }
  EXPECT_TRUE(client.list()->empty());

  ASSERT_OK(client.put("forever", "x", {.ttl = kForever}));
  EXPECT_FALSE(client.info("forever").value().ttl);
  ASSERT_OK(client.put("nearly", "x", {.ttl = kForever - kInstant}));
  EXPECT_GT(client.info("nearly").value().ttl, kForever / 2);
}

TEST(Ttl, AnExpiredNameMissesEverywhereWithNoCoordinator) {
  TestStore store(kMiB);
  const Client client = store.attach();
  store.kill_coordinator();
  const std::vector<std::string> names{"a"};
  const std::vector<std::function<Code()>> calls{
      [&] { return client.get("a").code(); },
      [&] { return client.hold("a").code(); },
      [&] { return client.info("a").code(); },
      [&] { return client.open_stream("a").code(); },
      [&] { return client.get_many(names)[0].code(); },
      [&] { return client.own("a").code(); },
      [&] { return client.disown("a").code(); },
      [&] { return client.remove("a").code(); },
      [&] { return client.remove_many(names)[0].code(); },
  };
  const auto put_expired = [&] {
    ASSERT_OK(client.put("a", "x", {.group = "g", .owned = true, .ttl = kInstant}));
    let_an_instant_pass();
  };
  for (const auto& call : calls) {
    put_expired();
    EXPECT_EQ(call(), Code::kNotFound) << "call " << &call - calls.data();
  }
  put_expired();
  EXPECT_FALSE(client.contains("a"));
  EXPECT_TRUE(client.list()->empty());
  EXPECT_EQ(client.prefetch(names).value(), 0);
  EXPECT_EQ(client.get("a", {.wait = kInstant}).code(), Code::kTimedOut);
  EXPECT_EQ(client.remove_group("g").value(), 0);
  put_expired();
  EXPECT_EQ(client.remove_prefix("a").value(), 0);
  EXPECT_EQ(store.report().counters.expirations, calls.size() + 2);
  store.start_coordinator();
}

TEST(Ttl, WritersThemselvesClearAnExpiredName) {
  TestStore store(kMiB);
  const Client client = store.attach();
  store.kill_coordinator();
  for (const char* way : {"small", "large", "batch", "in place", "stream", "computed"}) {
    ASSERT_OK(client.put(way, "old", {.ttl = kInstant}));
    let_an_instant_pass();
    ASSERT_OK(kWaysToWrite.at(way)(client, way, {})) << way;
    EXPECT_NE(client.get(way).value().size(), 3) << way;
  }

  Writer slow = client.create("overtaken", 5).value();
  ASSERT_OK(client.put("overtaken", "old", {.replace = true, .ttl = kInstant}));
  let_an_instant_pass();
  EXPECT_OK(slow.seal());
  EXPECT_EQ(client.get("overtaken").value().size(), 5);
  store.start_coordinator();
}

TEST(Ttl, AWaitPassesOverTheExpiredBlockAndGetsTheNext) {
  TestStore store(kMiB);
  const Client client = store.attach();
  store.kill_coordinator();
  ASSERT_OK(client.put("a", "old", {.ttl = kInstant}));
  let_an_instant_pass();
  Child waiter([&] { EXPECT_EQ(store.attach().get("a", {.wait = kForever}).value().size(), 5); });
  ASSERT_TRUE(eventually([&] {
    return std::ranges::count(store.report().workers, "block", &WorkerReport::waiting_for) == 1;
  }));
  ASSERT_OK(client.put("a", "newer"));
  EXPECT_EQ(waiter.wait(), 0);
  store.start_coordinator();
}

TEST(Ttl, IsCountedFromTheSealAndEndsWithAReplacement) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  Writer writer = client.create("a", 1, {.ttl = kDay}).value();
  std::this_thread::sleep_for(50 * kInstant);
  const auto before_seal = std::chrono::system_clock::now();
  ASSERT_OK(writer.seal());
  const Timeout left = client.info("a").value().ttl.value_or(Timeout::zero());
  EXPECT_GE(left + kInstant + (std::chrono::system_clock::now() - before_seal), kDay);

  ASSERT_OK(client.put("a", "x", {.replace = true}));
  EXPECT_FALSE(client.info("a").value().ttl);
  ASSERT_OK(client.put("a", "x", {.replace = true, .ttl = kInstant}));
  let_an_instant_pass();
  EXPECT_FALSE(client.contains("a"));
}

TEST(Ttl, LastsThroughASpillAndARestore) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("a", pattern(kMiB, 1), {.ttl = kDay}));
  ASSERT_OK(client.put("b", pattern(kMiB, 2)));
  EXPECT_FALSE(client.info("a")->in_memory);
  EXPECT_TRUE(client.info("a")->ttl);
  EXPECT_TRUE(is_pattern(client.get("a")->bytes(), 1));
  EXPECT_TRUE(client.info("a")->ttl);
}

TEST(Ttl, AFullPoolGivesUpExpiredBlocksBeforeLiveOnesWithNoCoordinator) {
  for (const std::size_t size : {kKiB, 64 * kKiB}) {
    TestStore store(kMiB);
    const Client client = store.attach();
    store.kill_coordinator();
    const auto put_half = [&](const std::string& prefix, std::optional<Timeout> ttl) {
      for (std::size_t i = 0; i < kMiB / 2 / size; ++i) {
        ASSERT_OK(client.put(prefix + std::to_string(i), pattern(size, i),
                             {.level = Level::kMemoryOnly, .ttl = ttl}));
      }
    };
    put_half("oldest ", {});
    put_half("expired ", kInstant);
    let_an_instant_pass();
    put_half("newest ", {});
    EXPECT_EQ(client.list()->size(), kMiB / size);
    EXPECT_EQ(store.report().counters.evictions, 0);
    store.start_coordinator();
  }
}

TEST(Ttl, AFullDirectoryGivesUpExpiredBlocksWithNoCoordinator) {
  coordinator::StoreConfig config = plain_pool(kMiB);
  config.max_blocks = 10;
  TestStore store(config);
  const Client client = store.attach();
  store.kill_coordinator();
  for (int i = 0; i < 25; ++i) {
    ASSERT_OK(client.put(std::to_string(i), "x", {.ttl = kInstant}));
    let_an_instant_pass();
  }
  store.start_coordinator();
}

TEST(Ttl, TheCoordinatorGivesBackMemoryAndDiskAndViewsStayValid) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("later", "", {.ttl = kDay}));
  Writer writer = client.create("viewed", 1024, {.ttl = kInstant}).value();
  fill_pattern(writer.bytes(), 1);
  const View view = writer.seal_to_view().value();
  ASSERT_OK(client.put("on disk", "x", {.level = Level::kDiskOnly, .ttl = 100 * kInstant}));
  for (int i = 0; i < 10'000; ++i)
    ASSERT_OK(client.put(std::to_string(i), "x", {.ttl = kInstant * (1 + i % 200)}));

  EXPECT_TRUE(eventually([&] {
    const StoreReport report = store.report();
    return report.counters.expirations == 10'002 && report.blocks == 1 &&
           report.on_heap.storage_used == view.size() && report.disk.used_bytes == 0;
  }));
  EXPECT_TRUE(is_pattern(view.bytes(), 1));
}

TEST(Ttl, ANewCoordinatorRemovesWhatExpiredWithoutOne) {
  TestStore store(kMiB);
  store.kill_coordinator();
  ASSERT_OK(store.attach().put("a", "x", {.ttl = kInstant}));
  store.start_coordinator();
  EXPECT_TRUE(eventually([&] { return store.report().blocks == 0; }));
}

TEST(Ttl, TakesNoMemoryUntilItIsUsedAndThenWorksInALargeDirectory) {
  const TestStore store(16 * kMiB);
  const Client early = store.attach();
  const Client client = store.attach();
  for (int i = 0; i < 10'000; ++i) ASSERT_OK(client.put(std::to_string(i), ""));
  const std::uint64_t before = store.report().control_bytes;
  ASSERT_OK(client.put("live", "x", {.ttl = kDay}));
  ASSERT_OK(client.put("expired", "x", {.ttl = kInstant}));
  EXPECT_GE(store.report().control_bytes, before + 10'000 * sizeof(std::uint64_t));
  let_an_instant_pass();
  EXPECT_TRUE(early.contains("live"));
  EXPECT_FALSE(early.contains("expired"));
}

}  // namespace
}  // namespace spillway::testing
