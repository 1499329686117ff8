#include <list>
#include <thread>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

struct Route {
  const char* name;
  std::uint64_t size;
  bool has_a_stash = false;
  Level level = Level::kMemoryAndDiskSer;
};

void PrintTo(const Route& route, std::ostream* out) { *out << route.name; }

class ReplaceIfUnchanged : public ::testing::TestWithParam<Route> {
 protected:
  static constexpr std::uint64_t kRoutePool = 4 * kMiB;

  Revision revision() const { return client_.get_for_update("it").value().revision; }
  Status put(std::uint64_t seed, PutOptions options = {}) const {
    options.replace = true;
    options.level = GetParam().level;
    return client_.put("it", pattern(GetParam().size, seed), options);
  }
  Status replace(const Revision& old, std::uint64_t seed, PutOptions options = {}) const {
    if (!old.exists()) options.level = GetParam().level;
    for (int round = 0; GetParam().has_a_stash && round < 40; ++round)
      EXPECT_OK(client_.put("other", pattern(GetParam().size, 0), {.replace = true}));
    return client_.replace(old, pattern(GetParam().size, seed), options);
  }
  bool holds(std::uint64_t seed) const { return is_pattern(client_.get("it")->bytes(), seed); }

  const TestStore store_{kRoutePool};
  const Client client_ = store_.attach();
};

TEST_P(ReplaceIfUnchanged, OnlyTheFirstOfTwoSucceeds) {
  for (const std::uint64_t seed : {1U, 2U}) {
    const Revision seen = revision();
    EXPECT_EQ(seen.exists(), seed == 2);
    ASSERT_OK(replace(seen, seed));
    EXPECT_EQ(replace(seen, 9).code(), Code::kChanged);
    EXPECT_TRUE(holds(seed));
  }
}

TEST_P(ReplaceIfUnchanged, TheSameBytesInTheSameRowAreAnotherBlock) {
  ASSERT_OK(replace(revision(), 1));
  const Revision first = revision();
  for (int round = 0; round < 8; ++round) {
    ASSERT_OK(client_.remove("it"));
    EXPECT_EQ(replace(first, 9).code(), Code::kChanged);
    ASSERT_OK(put(1));
    EXPECT_EQ(replace(first, 9).code(), Code::kChanged);
  }
  EXPECT_TRUE(holds(1));
}

TEST_P(ReplaceIfUnchanged, ABlockThatSpillsAndComesBackIsUnchanged) {
  ASSERT_OK(put(1));
  for (const bool comes_back : {false, true}) {
    const Revision seen = revision();
    ASSERT_OK(client_.put("all", pattern(kRoutePool, 0)));
    ASSERT_OK(client_.remove("all"));
    ASSERT_FALSE(client_.info("it")->in_memory);
    EXPECT_TRUE(!comes_back || holds(2));
    ASSERT_OK(replace(seen, 2));
  }
}

TEST_P(ReplaceIfUnchanged, AViewOfTheOldBlockStaysAndAnOpenWriterHoldsNobodyUp) {
  Writer slow = client_.create("it", 1).value();
  ASSERT_OK(replace(revision(), 1));
  EXPECT_EQ(slow.seal().code(), Code::kAlreadyExists);
  const Current current = client_.get_for_update("it").value();
  ASSERT_OK(replace(current.revision, 2));
  EXPECT_TRUE(is_pattern(current.view.bytes(), 1) && holds(2));
}

TEST_P(ReplaceIfUnchanged, LevelGroupAndExpiryPassOnUnlessOthersAreGiven) {
  ASSERT_OK(put(1, {.group = "limits", .ttl = std::chrono::hours(1)}));
  std::this_thread::sleep_for(Timeout(5));
  const Timeout left = *client_.info("it")->ttl;
  for (int round = 0; round < 20; ++round) ASSERT_OK(replace(revision(), 2));
  const BlockInfo kept = client_.info("it").value();
  EXPECT_EQ(kept.group, "limits");
  EXPECT_EQ(kept.level, GetParam().level);
  EXPECT_LE(kept.ttl.value(), left);

  ASSERT_OK(replace(revision(), 3, {.level = Level::kDiskOnly, .group = "new", .ttl = kForever}));
  const BlockInfo given = client_.info("it").value();
  EXPECT_TRUE(given.group == "new" && given.level == Level::kDiskOnly && !given.ttl);
}

TEST_P(ReplaceIfUnchanged, AnExpiredBlockHasChanged) {
  ASSERT_OK(put(1, {.ttl = Timeout(300)}));
  const Revision seen = revision();
  ASSERT_TRUE(eventually([&] { return !client_.contains("it"); }));
  EXPECT_TRUE(!seen.exists() || replace(seen, 2).code() == Code::kChanged);
  ASSERT_OK(replace(revision(), 3));
  EXPECT_FALSE(client_.info("it")->ttl);
}

INSTANTIATE_TEST_SUITE_P(Routes, ReplaceIfUnchanged,
                         ::testing::Values(Route{"FromAStash", 100, true}, Route{"InOneHold", 100},
                                           Route{"ByADraft", 100 * kKiB},
                                           Route{"OnDisk", 100, false, Level::kDiskOnly}),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(Counter, ManyProcessesLoseNothingWhileItIsSpilledAndMoved) {
  constexpr int kWorkers = 6;
  constexpr int kEach = 1500;
  const TestStore store(2 * kMiB);
  std::list<Child> workers;
  for (int worker = 0; worker < kWorkers; ++worker) {
    workers.emplace_back([&] {
      const Client client = store.attach();
      for (int done = 0; done < kEach;) {
        Current current = client.get_for_update("count").value();
        const bool exists = current.revision.exists();
        std::string next =
            std::to_string(exists ? std::stoi(std::string(current.view.text())) + 1 : 1);
        next.resize(done % 50 == 0 ? 70 * kKiB : 16, ' ');
        current.view = {};
        if (done % 500 == worker) {
          ASSERT_OK(client.put("large", pattern(2 * kMiB - 64, 0), {.replace = true}));
        }
        const Status replaced = client.replace(current.revision, next);
        ASSERT_TRUE(replaced || replaced.code() == Code::kChanged) << replaced.message();
        done += replaced ? 1 : 0;
      }
    });
  }
  for (Child& worker : workers) EXPECT_EQ(worker.wait(), 0);
  EXPECT_EQ(std::stoi(std::string(store.attach().get("count")->text())), kWorkers * kEach);
}

}  // namespace
}  // namespace spillway::testing
