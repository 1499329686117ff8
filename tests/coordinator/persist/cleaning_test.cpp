#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class PersistentCache : public Persistent, public ::testing::WithParamInterface<std::uint64_t> {};

// Space returns only after a commit here, and nothing more may go while it is on its way.
TEST_P(PersistentCache, EvictsAtTheLimitAndReopensWithTheLatestBlocks) {
  constexpr std::uint64_t kLimit = 8 * kMiB;
  const std::uint64_t size = GetParam();
  const std::uint64_t count = 3 * kLimit / size;
  config_.memory = plain_pool(2 * kMiB).memory;
  config_.spill.limit = kLimit;
  config_.spill.sync = [](int) { return 0; };
  config_.evict_when_full = true;
  Client client = reopen();
  for (std::uint64_t i = 0; i < count; ++i) ASSERT_OK(put_named(client, std::to_string(i), size));
  ASSERT_OK(client.flush());
  EXPECT_LE(store_->report().disk.used_bytes, kLimit);

  client = reboot();
  EXPECT_FALSE(client.contains("0"));
  for (std::uint64_t i = count - kLimit / 2 / size; i < count; ++i)
    ASSERT_TRUE(client.contains(std::to_string(i))) << i;
  EXPECT_TRUE(has_named(client, std::to_string(count - 1), size));
  for (std::uint64_t i = count; i < count + count / 3; ++i)
    ASSERT_OK(put_named(client, std::to_string(i), size));
  EXPECT_OK(client.flush());
}

INSTANTIATE_TEST_SUITE_P(Sizes, PersistentCache, ::testing::Values(3 * kKiB, 100 * kKiB, kMiB));

TEST_F(Persistent, AnExpiredBlockGivesBackItsSpaceAndStaysGone) {
  Client client = reopen();
  ASSERT_OK(put_named(client, "a", 100));
  ASSERT_OK(client.flush());
  ASSERT_OK(put_named(client, "a", kMiB, {.level = Level::kDiskOnly, .ttl = Timeout(100)}));
  ASSERT_OK(client.flush());
  EXPECT_TRUE(eventually([&] { return store_->report().disk.used_bytes == 0; }));
  EXPECT_FALSE(reboot().contains("a"));
}

}  // namespace
}  // namespace spillway::testing
