#include "shm/client/hand_over.hpp"

#include "tests/crash/scenario.hpp"

namespace spillway::testing {
namespace {

// The keeper lives on, so what the victim had handed over must be whole, and go when it is taken.
class DeathInAHandOver : public ::testing::Test {
 protected:
  // Returns whether it got as far as that point.
  bool dies_at(int point, const std::function<void(const Client&)>& script) const {
    Child victim([&] {
      const Client client = store_.attach();
      at_crash_points([left = std::make_shared<int>(point)] {
        if (--*left == 0) die();
      });
      script(client);
    });
    const int status = victim.wait();
    EXPECT_TRUE(status == 0 || status == kKilled);
    EXPECT_TRUE(eventually([&] { return store_.report().workers.size() == 2; }));
    EXPECT_TRUE(store_.check());
    return status == kKilled;
  }

  CrashStore store_{kScenarioPool};
  const Client client_ = store_.attach();
  const Client keeping_ = store_.attach();
  const detail::Keeper keeper_ = detail::become_keeper(keeping_).value();
};

TEST_F(DeathInAHandOver, LeavesABlockToTheKeeperOrToNobody) {
  int point = 0;
  for (bool died = true; died && !HasFailure();) {
    died = dies_at(++point, [&](const Client& client) {
      must_put(client, "a", 100, {.owned = true});
      EXPECT_OK(detail::hand_over(client, "a", keeper_));
    });
    const bool is_kept = !detail::names_kept(client_, keeper_)->empty();
    EXPECT_TRUE(is_kept || died);
    EXPECT_EQ(verified_size(client_, "a"), is_kept ? 100 : kAbsent);
    ASSERT_TRUE(store_.empties(client_));
  }
  EXPECT_GT(point, 3);
}

TEST_F(DeathInAHandOver, NeverTakesABlockFromAnotherVoucher) {
  const std::vector<std::byte> bytes = pattern(100, 100);
  int point = 0;
  for (bool died = true; died && !HasFailure();) {
    ASSERT_OK(client_.put("a", bytes));
    ASSERT_OK(detail::hand_over_view(client_, "ours", client_.get("a")->bytes(), keeper_));
    died = dies_at(++point, [&](const Client& client) {
      EXPECT_OK(detail::hand_over_view(client, "its", client.get("a")->bytes(), keeper_));
      EXPECT_OK(client.remove("a"));
      EXPECT_OK(detail::take_view(client, "its", 0, 100, keeper_));
    });
    (void)client_.remove("a");
    EXPECT_TRUE(
        std::ranges::equal(detail::take_view(client_, "ours", 0, 100, keeper_)->bytes(), bytes));
    (void)detail::take_view(client_, "its", 0, 0, keeper_);
    ASSERT_TRUE(store_.empties(client_));
  }
  EXPECT_GT(point, 3);
}

TEST_F(DeathInAHandOver, LeavesNoHoldWithoutAVoucher) {
  int point = 0;
  for (bool died = true; died && !HasFailure();) {
    must_put(client_, "a", 100);
    died = dies_at(++point, [&](const Client& client) {
      EXPECT_OK(detail::hand_over_view(client, "only", client.get("a")->bytes(), keeper_));
      EXPECT_OK(detail::take_view(client, "only", 0, 100, keeper_));
    });
    (void)detail::take_view(client_, "only", 0, 0, keeper_);
    ASSERT_TRUE(store_.empties(client_));
  }
  EXPECT_GT(point, 3);
}

}  // namespace
}  // namespace spillway::testing
