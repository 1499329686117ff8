#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class FullDisk : public BothBackends {
 protected:
  static constexpr std::uint64_t kPool = 8 * kMiB;
  static constexpr std::uint64_t kDisk = 16 * kMiB;

  // Offers four times what the disk holds. `remedy` is part of each refusal.
  void fill_and_free(const StoreConfig& config, std::uint64_t size, const std::string& remedy) {
    const TestStore store(config);
    const Client client = store.attach();
    const Series offered{"b", static_cast<int>(4 * kDisk / size), size};
    Words accepted;
    for (int i = 0; i < offered.count; ++i) {
      const Status stored = put_block(client, offered[i], size);
      ASSERT_TRUE(stored ? succeeded(stored) : fails_with(stored, Code::kNoSpace, {remedy}));
      ASSERT_EQ(client.contains(offered[i]), stored.ok());
      if (stored) accepted.push_back(offered[i]);
    }
    EXPECT_GT(accepted.size() * size, kPool + kDisk / 2);
    EXPECT_LE(disk_use(spill_.path()), kDisk);
    EXPECT_TRUE(fails_with(put_block(client, "large", kDisk / 2, kOnDisk), Code::kNoSpace));
    for (const std::string& name : accepted) ASSERT_TRUE(reads_back(client, name, size));

    for (; accepted.size() * size > kPool / 2; accepted.pop_back()) {
      ASSERT_OK(client.remove(accepted.back()));
    }
    const Series later{"later", static_cast<int>(kPool * 3 / 2 / size), size};
    ASSERT_OK(later.put(client));
    for (const std::string& name : accepted) ASSERT_TRUE(reads_back(client, name, size));
    EXPECT_TRUE(later.read_back(client));
  }
};
INSTANTIATE_TEST_SUITE_P(, FullDisk, BothBackends::all(), BothBackends::label);

TEST_P(FullDisk, AtTheSpillLimitPutsFailNothingIsLostAndSpillingResumes) {
  StoreConfig limited = config(kPool);
  limited.spill.limit = kDisk;
  fill_and_free(limited, kMiB, "--spill-limit");
  fill_and_free(limited, 200'000, "--spill-limit");
}

TEST_P(FullDisk, OnASmallVolumePutsFailNothingIsLostAndSpillingResumes) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), kDisk);
    fill_and_free(config(kPool), kMiB, spill_.path());
  });
}

TEST_P(FullDisk, ALimitAboveWhatARealFileSystemHoldsEndsTheSameWay) {
  const ScratchDirectory images;
  const auto mount_ext4 = [&] {
    const char* script = "mkfs.ext4 -qF -b 4096 -O ^has_journal $0 16m && mount -o loop $0 $1";
    return RunningCommand({"sh", "-c", script, images.path() + "/image", spill_.path()}).wait();
  };
  if (!is_permitted([&] { return leave_shared_mounts() && mount_ext4().status == 0; })) {
    GTEST_SKIP() << "needs mkfs.ext4 and the privilege to mount a loop device";
  }
  fs::remove(images.path() + "/image");
  with_private_mounts([&] {
    ASSERT_EQ(mount_ext4().status, 0);
    StoreConfig optimistic = config(kPool);
    optimistic.spill.limit = kGiB;
    fill_and_free(optimistic, kMiB, spill_.path());
  });
}

TEST_P(FullDisk, SpillingResumesWhenAnotherProgramFreesTheVolume) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), kDisk);
    TestStore store(config(4 * kMiB));
    const Client client = store.attach();
    const std::string ballast = fill_volume(spill_.path());
    const Series resident{"resident", 4, kMiB};
    ASSERT_OK(resident.put(client));
    EXPECT_TRUE(fails_with(put_block(client, "next", kMiB), Code::kNoSpace));
    store.kill_coordinator();
    store.start_coordinator();
    EXPECT_TRUE(resident.read_back(client));

    fs::remove(ballast);
    EXPECT_OK(put_block(client, "next", 4 * kMiB));
    EXPECT_TRUE(resident.read_back(client));
  });
}

TEST_P(FullDisk, ASealThatFailsKeepsItsBytesAndCanBeTriedAgain) {
  StoreConfig limited = config(kMiB);
  limited.spill.limit = 8 * kMiB;
  const TestStore store(limited);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "first", 5 * kMiB));
  Writer writer = client.create("second", 5 * kMiB).value();
  fill_pattern(writer.bytes(), seed_of("second"));
  EXPECT_TRUE(fails_with(writer.seal(), Code::kNoSpace, {"--spill-limit"}));

  ASSERT_OK(client.remove("first"));
  ASSERT_OK(writer.seal());
  EXPECT_TRUE(reads_back(client, "second", 5 * kMiB));
}

TEST(DiskUse, FallsToAboutWhatIsLiveWhenMostSmallBlocksAreRemoved) {
  const ScratchDirectory spill;
  StoreConfig config = plain_pool(16 * kMiB);
  config.spill_directories = {spill.path()};
  const TestStore store(config);
  const Client client = store.attach();
  const Series blocks{"b", 20'000, 16 * kKiB};
  ASSERT_OK(blocks.put(client));
  ASSERT_GT(disk_use(spill.path()), 290 * kMiB);

  for (int i = 0; i < blocks.count; ++i) {
    if (i % 100 != 0) client.remove(blocks[i]).throw_if_error();
  }
  const std::uint64_t live = blocks.count / 100 * blocks.size;
  EXPECT_TRUE(eventually([&] { return disk_use(spill.path()) < live * 3 / 2; }))
      << disk_use(spill.path());
  EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes < live * 3 / 2; }));
  for (int i = 0; i < blocks.count; i += 100)
    ASSERT_TRUE(reads_back(client, blocks[i], blocks.size));
}

TEST(DiskUse, BatchesOfSmallBlocksStayLargeToTheEnd) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  DiskReport before;
  const Words fifths{"a", "b", "c", "d", "e"};
  for (const std::string& fifth : fifths) {
    ASSERT_OK((Series{fifth, 10'000, 4 * kKiB}.put(client)));
    const DiskReport after = store.report().disk;
    const std::uint64_t blocks = after.spilled_blocks - before.spilled_blocks;
    EXPECT_GT(blocks, 5000U);
    EXPECT_GE(blocks, 32 * (after.write_submissions - before.write_submissions)) << fifth;
    before = after;
  }
  // Or the final check would read them all, one by one.
  for (const std::string& fifth : fifths) ASSERT_OK((Series{fifth, 9'900}.remove(client)));
}

TEST(DiskUse, CompressionFitsTextUnderTheLimitAndNoiseStillCostsItsSize) {
  const Served served({"--memory", "2m", "--spill-limit", "12m", "--spill-compress"});
  const Client client = served.attach();
  std::string text;
  while (text.size() < kMiB) text += "the same words, over and over\n";
  for (int i = 0; i < 32; ++i) ASSERT_OK(client.put(std::to_string(i), text));
  const Series noise{"noise", 8, kMiB};
  ASSERT_OK(noise.put(client, kOnDisk));

  EXPECT_GE(disk_use(served.spill.path()), 8 * kMiB);
  EXPECT_TRUE(fails_with(put_block(client, "more", 5 * kMiB, kOnDisk), Code::kNoSpace));
  EXPECT_TRUE(noise.read_back(client));
  for (int i = 0; i < 32; ++i) EXPECT_TRUE(client.get(std::to_string(i))->text() == text);
}

}  // namespace
}  // namespace spillway::testing
