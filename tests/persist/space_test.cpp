#include <random>

#include "tests/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class PersistentSpace : public Persistent, public ::testing::WithParamInterface<std::uint64_t> {};

TEST_P(PersistentSpace, UnderEndlessReplacementStaysWithinTwiceTheLiveBytes) {
  constexpr std::uint64_t kLive = 8 * kMiB;
  const std::uint64_t size = GetParam();
  const std::uint64_t count = kLive / size;
  config_.memory = plain_pool(2 * kMiB).memory;
  config_.spill.sync = [](int) { return 0; };
  Client client = reopen();
  std::vector<std::uint64_t> versions(count);
  std::mt19937_64 random(size);
  for (std::uint64_t put = 0; put < 6 * count; ++put) {
    const std::uint64_t which = put < count ? put : random() % count;
    ASSERT_OK(put_named(client, std::to_string(which), size, {}, ++versions[which]));
    if ((put + 1) % count != 0) continue;
    ASSERT_OK(client.flush());
    ASSERT_TRUE(eventually([&] { return allocated_bytes(home_) <= 2 * kLive; }))
        << allocated_bytes(home_);
  }
  client = reboot();
  for (std::uint64_t which = 0; which < count; which += count / 32)
    ASSERT_TRUE(has_named(client, std::to_string(which), size, versions[which]));

  for (std::uint64_t which = 0; which < count; ++which)
    ASSERT_OK(client.remove(std::to_string(which)));
  ASSERT_OK(client.flush());
  EXPECT_TRUE(eventually([&] { return allocated_bytes(home_) < kMiB; })) << allocated_bytes(home_);
}

INSTANTIATE_TEST_SUITE_P(Sizes, PersistentSpace, ::testing::Values(kKiB, 100 * kKiB));

TEST_F(Persistent, AtTheLimitAFlushFailsAndARemovalMakesRoomAtOnce) {
  config_.spill.limit = 4 * kMiB + kMiB / 2;
  Client client = reopen();
  const PutOptions on_disk{.level = Level::kDiskOnly};
  for (int i = 0; i < 24; ++i) {
    if (i >= 4) {
      ASSERT_OK(client.remove(std::to_string(i - 4)));
    }
    ASSERT_OK(put_named(client, std::to_string(i), kMiB, on_disk)) << i;
  }
  ASSERT_OK(put_named(client, "fifth", kMiB));
  const Status flushed = client.flush();
  EXPECT_EQ(flushed.code(), Code::kNoSpace);
  EXPECT_THAT(flushed.message(), HasSubstr("--spill-limit"));
  ASSERT_OK(client.remove("20"));
  ASSERT_OK(client.flush());
  client = reboot();
  EXPECT_EQ(client.list()->size(), 4);
  EXPECT_TRUE(has_named(client, "fifth", kMiB));
}

TEST_F(Persistent, ACacheEvictsAtTheLimitButNotWhileThatFreesNothing) {
  const std::string broken = path("broken");
  config_.spill.limit = 8 * kMiB;
  config_.evict_when_full = true;
  config_.spill.sync = [broken](int fd) {
    const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(fd));
    if (!fs::exists(broken) || file.stem() != "catalog") return 0;
    errno = ENOSPC;
    return -1;
  };
  Client client = reopen();
  const auto put = [&](int i) {
    return put_named(client, std::to_string(i), kMiB / 4, {.level = Level::kDiskOnly});
  };
  for (int i = 0; i < 100; ++i) ASSERT_OK(put(i));
  ASSERT_OK(client.flush());
  client = reboot();
  EXPECT_GE(client.list()->size(), 24);
  EXPECT_TRUE(has_named(client, "99", kMiB / 4));

  fs::create_directory(broken);
  int refused = 0;
  for (int i = 100; i < 140; ++i) refused += put(i).code() == Code::kNoSpace ? 1 : 0;
  EXPECT_GE(refused, 30);
  EXPECT_GE(client.list()->size(), 20);
  fs::remove(broken);
  EXPECT_OK(client.flush());
}

TEST_F(Persistent, AReplacementThatDoesNotFitLeavesTheOldBlockOnDisk) {
  config_.spill.limit = kMiB + kMiB / 2;
  Client client = reopen();
  ASSERT_OK(put_named(client, "block", kMiB));
  ASSERT_OK(client.flush());
  ASSERT_OK(put_named(client, "block", kMiB, {}, 1));
  EXPECT_EQ(client.flush().code(), Code::kNoSpace);
  EXPECT_TRUE(has_named(reboot(), "block", kMiB));
}

}  // namespace
}  // namespace spillway::testing
