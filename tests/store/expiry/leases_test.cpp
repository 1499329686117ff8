#include <sched.h>

#include <fstream>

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

// For the children of this process.
bool shift_monotonic_clock(hours by) {
  constexpr int kNewTimeNamespace = 0x80;  // CLONE_NEWTIME, which older headers lack.
  return ::unshare(kNewTimeNamespace) == 0 &&
         (std::ofstream("/proc/self/timens_offsets")
          << "monotonic " + std::to_string(std::chrono::seconds(by).count()) + " 0" << std::flush);
}

// Once a brief lease has ended, the coordinator has looked at the long one too.
void expect_leases_to_last_as_asked(const TestStore& store) {
  const Client client = store.attach();
  for (const char* group : {"long", "brief"})
    ASSERT_OK(client.put(group, "x", {.group = group, .replace = true}));
  ASSERT_OK(client.lease_group("long", hours(1)));
  ASSERT_OK(client.lease_group("brief", Timeout(1)));
  EXPECT_TRUE(eventually([&] { return !client.contains("brief"); }));
  EXPECT_TRUE(client.contains("long"));
}

TEST(Leases, LastAsAskedWhicheverSideIsInATimeNamespace) {
  if (Child([] { _exit(shift_monotonic_clock(hours(1)) ? 0 : 1); }).wait() != 0)
    GTEST_SKIP() << "needs to make a time namespace";
  const TestStore store(kMiB);
  expect_leases_to_last_as_asked(store);  // What this thread knows of its clock is inherited.
  Child outside([&] {
    ASSERT_TRUE(shift_monotonic_clock(hours(1000)));
    expect_leases_to_last_as_asked(store);
    EXPECT_EQ(Child([&] { expect_leases_to_last_as_asked(store); }).wait(), 0);
    expect_leases_to_last_as_asked(TestStore(kMiB));
  });
  EXPECT_EQ(outside.wait(), 0);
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
