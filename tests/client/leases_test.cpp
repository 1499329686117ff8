#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using std::chrono::hours;

TEST(Leases, AGroupGoesFromMemoryAndDiskWhenItsLeaseEnds) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.lease_group("brief", hours(1)));
  ASSERT_OK(client.lease_group("long", kForever));
  ASSERT_OK(client.expect_blocks("brief", 5));
  ASSERT_OK(client.put("a", "x", {.group = "brief"}));
  ASSERT_OK(client.put("b", "x", {.level = Level::kDiskOnly, .group = "brief"}));
  ASSERT_OK(client.put("c", "x", {.group = "long"}));
  const View view = client.get("a").value();

  ASSERT_OK(client.lease_group("brief", Timeout(1)));
  EXPECT_TRUE(eventually([&] {
    const StoreReport report = store.report();
    return report.groups.size() == 1 && report.disk.used_bytes == 0;
  }));
  EXPECT_EQ(client.list()->size(), 1);
  EXPECT_OK(client.get("c"));
  EXPECT_EQ(view.text(), "x");
}

TEST(Leases, ARenewalMovesTheEnd) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.lease_group("renewed", Timeout(200)));
  ASSERT_OK(client.lease_group("renewed", hours(1)));
  ASSERT_OK(client.put("kept", "x", {.group = "renewed"}));
  ASSERT_OK(client.put("lost", "x", {.group = "later"}));
  ASSERT_OK(client.lease_group("later", Timeout(201)));
  EXPECT_TRUE(eventually([&] { return !client.get("lost"); }));
  EXPECT_OK(client.get("kept"));
}

TEST(Leases, ABlockThatWasBeingWrittenAtTheEndGoesToo) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("early", "x", {.group = "g"}));
  auto late = client.create("late", 10, {.group = "g"}).value();
  ASSERT_OK(client.lease_group("g", Timeout(1)));
  ASSERT_TRUE(eventually([&] { return !client.get("early"); }));
  ASSERT_OK(late.seal());
  EXPECT_TRUE(eventually([&] { return client.list()->empty(); }));
}

TEST(Leases, BadArgumentsAreRefused) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  EXPECT_EQ(client.lease_group("", hours(1)).code(), Code::kInvalidArgument);
  EXPECT_EQ(client.lease_group("g", Timeout(0)).code(), Code::kInvalidArgument);
  EXPECT_EQ(client.lease_group("g", Timeout(-1)).code(), Code::kInvalidArgument);
}

}  // namespace
}  // namespace spillway::testing
