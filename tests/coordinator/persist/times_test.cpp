// Durations at the ends of their range, and leases across a reboot.
#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

using std::chrono::hours;

TEST_F(Persistent, ATtlOfAnyLengthIsKeptAndCostsNoOtherBlock) {
  constexpr Timeout kMargin = hours(24 * 365 * 1000);
  std::vector<Timeout> ttls{kForever - Timeout(1), kForever - hours(1)};
  for (Timeout ttl = kForever / 2; ttl > hours(1); ttl /= 2) ttls.push_back(ttl + Timeout(1));
  Client client = reopen();
  for (const Timeout ttl : ttls) {
    for (const std::uint64_t size : {10U, 10'000U})
      ASSERT_OK(put_named(client, std::to_string(ttl.count() - size), size, {.ttl = ttl}));
  }
  ASSERT_OK(put_named(client, "plain", 10));
  ASSERT_OK(client.flush());

  client = reboot();
  EXPECT_TRUE(has_named(client, "plain", 10));
  for (const Timeout ttl : ttls) {
    for (const std::uint64_t size : {10U, 10'000U}) {
      const Result<BlockInfo> info = client.info(std::to_string(ttl.count() - size));
      ASSERT_OK(info);
      EXPECT_LE(info->ttl.value_or(kForever), ttl);
      EXPECT_GT(info->ttl.value_or(Timeout()), std::min(ttl, kForever - kMargin) - hours(1));
    }
  }
}

TEST_F(Persistent, TheMostNegativeWaitIsNoWait) {
  const Client client = reopen();
  // Enough that time passes between the first and the last.
  const std::vector<std::string> names(100'000, "missing");
  EXPECT_EQ(client.get_many(names, {.wait = Timeout::min()}).back().code(), Code::kNotFound);
}

TEST_F(Persistent, ALeaseOfAnyLengthLeavesTheCoordinatorAtWork) {
  const Client client = reopen();
  ASSERT_OK(put_named(client, "leased", 10, {.group = "long"}));
  for (const Timeout length : {Timeout(hours(24 * 30)), Timeout(1LL << 32U), kForever - hours(1)}) {
    ASSERT_OK(client.lease_group("long", length));
    ASSERT_OK(put_named(client, "gone", 10, {.group = "brief"}));
    ASSERT_OK(client.lease_group("brief", Timeout(1)));
    EXPECT_TRUE(eventually([&] { return !client.contains("gone"); }));
    EXPECT_TRUE(client.contains("leased"));
  }
}

TEST_F(Persistent, BlocksFromBeforeTheirGroupsLeaseDoNotOutliveAReboot) {
  Client client = reopen();
  ASSERT_OK(put_named(client, "other", 10, {.group = "other"}));
  for (int round = 0; round < 2; ++round) {  // The group's record is used again.
    ASSERT_OK(put_named(client, "0", 10, {.group = "job"}));
    ASSERT_OK(client.lease_group("job", Timeout(1)));
    ASSERT_TRUE(eventually([&] { return client.list("job")->empty(); }));
    ASSERT_OK(client.flush());  // By then the coordinator has ended the lease too.
    for (int i = 0; i < 1000; ++i)
      ASSERT_OK(put_named(client, std::to_string(i), 10, {.group = "job"}));
    ASSERT_OK(client.flush());
    ASSERT_OK(client.lease_group("job", hours(1)));
    ASSERT_OK(client.flush());
    EXPECT_EQ(client.list("job")->size(), 1000);
  }
  client = reboot();
  EXPECT_EQ(client.list("job")->size(), 0);
  EXPECT_TRUE(has_named(client, "other", 10));
}

}  // namespace
}  // namespace spillway::testing
