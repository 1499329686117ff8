#include <fstream>
#include <random>
#include <thread>

#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

struct Replacement {
  std::uint64_t size;
  std::uint64_t count;
  std::uint64_t pool;
};

class PersistentSpace : public Persistent, public ::testing::WithParamInterface<Replacement> {
 protected:
  // Use is greatest at a sync, after which space is released. These are slow, so writers outrun
  // them.
  void note_any_use_over(std::uint64_t most) {
    config_.spill.sync = [data_directory = data_directory_, excesses = excesses_, most](int) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      // One walk may count both a file that goes meanwhile and the one that takes its room.
      if (allocated_bytes(data_directory) <= most) return 0;
      if (const std::uint64_t use = allocated_bytes(data_directory); use > most)
        std::ofstream(excesses, std::ios::app) << use << "\n";
      return 0;
    };
  }

  const std::string excesses_ = path("excesses");
};

TEST_P(PersistentSpace, UnderEndlessReplacementNeverPassesTwiceTheLiveBytes) {
  const auto [size, count, pool] = GetParam();
  config_.memory = plain_pool(pool).memory;
  note_any_use_over(2 * size * count);
  Client client = reopen();
  std::vector<std::uint64_t> versions(count);
  std::vector<View> views;  // Each keeps a replaced block, and its copy.
  std::mt19937_64 random(size);
  for (std::uint64_t put = 0; put < 5 * count; ++put) {
    const std::uint64_t which = put < count ? put : random() % count;
    if (put >= count && put % 1000 == 0) views.push_back(client.get(std::to_string(which)).value());
    ASSERT_OK(put_named(client, std::to_string(which), size, {}, ++versions[which]));
    if (put + 1 == count || put + 1 == 3 * count) {
      ASSERT_OK(client.flush());
    }
  }
  ASSERT_OK(client.flush());
  EXPECT_EQ(file_contents(excesses_), "");
  views.clear();
  EXPECT_TRUE(store_->check());

  client = reboot();
  EXPECT_TRUE(store_->check());  // No record names a copy that was given back.
  for (std::uint64_t which = 0; which < count; which += count / 1000 + 1)
    ASSERT_TRUE(has_named(client, std::to_string(which), size, versions[which]));
  for (std::uint64_t which = 0; which < count; ++which)
    ASSERT_OK(client.remove(std::to_string(which)));
  ASSERT_OK(client.flush());
  EXPECT_TRUE(eventually([&] { return allocated_bytes(data_directory_) < kMiB; }))
      << allocated_bytes(data_directory_);
}

INSTANTIATE_TEST_SUITE_P(
    , PersistentSpace,
    ::testing::Values(Replacement{kKiB, 32768, 8 * kMiB}, Replacement{kKiB, 32768, 64 * kMiB},
                      Replacement{10 * kKiB, 3200, 8 * kMiB},
                      Replacement{100 * kKiB, 320, 8 * kMiB}, Replacement{kMiB, 32, 8 * kMiB},
                      Replacement{17 * kMiB, 3, 40 * kMiB}),
    [](const auto& test) {
      return std::to_string(test.param.size) + "_in_" + std::to_string(test.param.pool);
    });

// The old copies are far more than twice the live bytes, and only writes can free them.
TEST_F(Persistent, LargeBlocksThatAreReplacedBySmallOnesGiveTheirSpaceBack) {
  const Client client = reopen();
  for (const std::uint64_t size : {256 * kKiB, kKiB}) {
    for (int i = 0; i < 100; ++i) ASSERT_OK(put_named(client, std::to_string(i), size));
    ASSERT_OK(client.flush());
  }
  EXPECT_TRUE(eventually([&] { return allocated_bytes(data_directory_) < 2 * kMiB; }));
}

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

// The old copies keep every pack, and their successors wait for the space of one.
TEST_F(Persistent, NearTheLimitBlocksCanBeReplacedAgainAndAgain) {
  constexpr std::uint64_t kLimit = 32 * kMiB;
  constexpr std::uint64_t kSize = 4 * kKiB;
  config_.spill.limit = kLimit;
  config_.spill.sync = [](int) { return 0; };
  const Client client = reopen();
  std::vector<std::uint64_t> versions(6700);
  std::minstd_rand random(1);
  std::vector<View> views;  // A save has to keep these blocks while it writes them.
  for (std::uint64_t put = 0; put < 3 * versions.size(); ++put) {
    const std::uint64_t which = put < versions.size() ? put : random() % versions.size();
    const std::string name = std::to_string(which);
    ASSERT_OK(put_named(client, name, kSize, {}, ++versions[which])) << put;
    if (put % 10 == 0) views.push_back(client.get(name).value());
    if (put % 3000 != 0) continue;
    ASSERT_OK(client.flush()) << put;
    ASSERT_LE(store_->report().disk.used_bytes, kLimit + kLimit / 64);
    views.clear();
  }
  ASSERT_OK(client.flush());
  views.clear();
  const Client reopened = reboot();
  for (std::uint64_t which = 0; which < versions.size(); ++which)
    ASSERT_TRUE(has_named(reopened, std::to_string(which), kSize, versions[which]));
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
