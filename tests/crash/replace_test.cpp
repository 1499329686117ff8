#include "tests/crash/crash_store.hpp"

// A worker is killed, or stands still, at each point of an increment. A block's size is its count.
namespace spillway::testing {
namespace {

struct Increment {
  const char* name;
  std::uint64_t base;  // The size for a count of 0, at which there is no block.
  bool creates = false;
  bool has_a_stash = false;
};

void PrintTo(const Increment& increment, std::ostream* out) { *out << increment.name; }

class IncrementAtEveryPoint : public ::testing::TestWithParam<Increment> {
 protected:
  static Status increment(const Client& client) {
    for (;;) {
      Result<Current> current = client.get_for_update("count");
      if (!current) return current.status();
      const std::uint64_t size =
          (current->revision.exists() ? current->view.size() : GetParam().base) + 1;
      current->view = {};
      Status replaced = client.replace(current->revision, pattern(size, size));
      if (replaced.code() != Code::kChanged) return replaced;
    }
  }
  std::int64_t count() const {
    const std::int64_t size = verified_size(client_, "count");
    return size == kAbsent ? 0 : size - static_cast<std::int64_t>(GetParam().base);
  }

  // `at_point` runs in the worker, and `then` here once it has got that far.
  template <typename AtPoint, typename Then>
  void at_each_point(AtPoint at_point, Then then) {
    int point = 1;
    for (; !HasFailure(); ++point) {
      SCOPED_TRACE("at point " + std::to_string(point));
      if (!GetParam().creates) {
        ASSERT_OK(increment(client_));
      }
      const std::int64_t before = count();
      const auto reached = make_across_forks<std::atomic<bool>>();
      const auto ended = make_across_forks<std::atomic<bool>>();
      Child worker([&] {
        const Client client = store_.attach();
        for (int round = 0; GetParam().has_a_stash && round < 20; ++round)
          ASSERT_OK(put_sized(client, "other", GetParam().base + 1, {.replace = true}));
        at_crash_points([&, left = point]() mutable {
          if (--left != 0) return;
          *reached = true;
          at_point();
        });
        EXPECT_OK(increment(client));
        at_crash_points({});
        *ended = true;
      });
      ASSERT_TRUE(eventually([&] { return *reached || *ended; }));
      if (!*reached) break;
      then(worker, before);
      EXPECT_TRUE(eventually([&] { return store_.report().workers.size() == 1; }));
      EXPECT_TRUE(store_.check());
      EXPECT_TRUE(store_.empties(client_));
    }
    EXPECT_GT(point, 10);
  }

  const CrashStore store_{kMiB, 256};
  const Client client_ = store_.attach();
};

TEST_P(IncrementAtEveryPoint, ADeathCountsOnceOrNotAtAllAndBlocksNobody) {
  at_each_point(die, [&](Child& worker, std::int64_t before) {
    EXPECT_EQ(worker.wait(), kKilled);
    EXPECT_OK(increment(client_));
    const std::int64_t added = count() - before;
    EXPECT_TRUE(added == 1 || added == 2) << added;
  });
}

TEST_P(IncrementAtEveryPoint, ARivalAtAnyPointLosesNoCount) {
  const Latch may_go_on;
  int overtaken = 0;
  at_each_point([&] { EXPECT_TRUE(may_go_on.wait()); },
                [&](Child& worker, std::int64_t before) {
                  // It times out where the worker stands still with the lock or the latch.
                  const Result<Client> rival =
                      Client::attach({.store = store_.name(), .timeout = Timeout(5)});
                  const Status theirs = rival ? increment(*rival) : rival.status();
                  EXPECT_TRUE(theirs || theirs.code() == Code::kTimedOut) << theirs.message();
                  overtaken += theirs ? 1 : 0;
                  may_go_on.post();
                  EXPECT_EQ(worker.wait(), 0);
                  EXPECT_EQ(count() - before, theirs ? 2 : 1);
                });
  // The first draft of a name keeps it from start to end, so its rival can only wait.
  const bool holds_the_name = GetParam().creates && GetParam().base >= 64 * kKiB;
  EXPECT_TRUE(overtaken > 0 || holds_the_name);
}

INSTANTIATE_TEST_SUITE_P(Routes, IncrementAtEveryPoint,
                         ::testing::Values(Increment{"FromAStash", 64, false, true},
                                           Increment{"FirstFromAStash", 64, true, true},
                                           Increment{"InOneHold", 64},
                                           Increment{"ByADraft", 64 * kKiB},
                                           Increment{"FirstByADraft", 64 * kKiB, true}),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace spillway::testing
