#include <random>

#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class Repacking : public BothBackends {
 protected:
  // What a store may waste before it repacks, and a page for each batch.
  static constexpr std::uint64_t kSlack = 300 * kKiB;

  // Each on a page of its own, so over 1.5 MiB. Longer writes stall meanwhile, which keeps them so.
  void put_thinly(const Client& client) {
    faults_->smallest_stalled = 8 * kKiB;
    faults_->stall_writes = true;
    ASSERT_OK(tiny_.put(client, kOnDisk));
    ASSERT_GE(disk_use(spill_.path()), tiny_.count * 4 * kKiB);
    ASSERT_TRUE(eventually([&] { return faults_->held > 0; }));
  }

  AssertionResult shrinks_to(std::uint64_t bytes) const {
    if (eventually([&] { return disk_use(spill_.path()) <= bytes; }))
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << disk_use(spill_.path()) << " bytes, not " << bytes;
  }
  AssertionResult becomes_dense() const { return shrinks_to(tiny_.count * 200 + kSlack); }

  const Series tiny_{"tiny", 400, 100};
};
INSTANTIATE_TEST_SUITE_P(, Repacking, BothBackends::all(), BothBackends::label);

TEST_P(Repacking, SmallPutsStraightToDiskSoonTakeAboutTheirSize) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  ASSERT_OK(tiny_.put(client, kOnDisk));
  EXPECT_TRUE(becomes_dense());
  EXPECT_TRUE(tiny_.read_back(client));
  EXPECT_EQ(store.report().disk.spilled_blocks, 400U);
}

TEST_P(Repacking, UnderEndlessReplacementReadersAndChecksFindEveryBlockAndUseStaysBounded) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  const Series rows{"row", 4000, 1000};
  ASSERT_OK(rows.put(client));
  Child reader([&] {
    const Client own = store.attach();
    for (int i = 0; !own.contains("end"); ++i) {
      const std::string name = rows[i * 7 % rows.count];
      const Result<View> view = own.get(name, {.promote = false});
      ASSERT_OK(view);
      ASSERT_TRUE(is_block(view->bytes(), name, rows.size));
    }
  });
  std::mt19937 random(7);
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < rows.count / 2; ++i) {
      const std::string name = rows[static_cast<int>(random() % rows.count)];
      ASSERT_OK(put_block(client, name, rows.size, {.replace = true}));
    }
    EXPECT_TRUE(store.check());
    EXPECT_TRUE(shrinks_to(rows.count * rows.size * 3 / 2));
  }
  ASSERT_OK(client.put("end", "."));
  EXPECT_EQ(reader.wait(), 0);
}

TEST_P(Repacking, BlocksRemovedOrReplacedMeanwhileStaySo) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  put_thinly(client);
  for (int i = 0; i < tiny_.count; i += 2) ASSERT_OK(client.remove(tiny_[i]));
  ASSERT_OK(client.put(tiny_[1], "another", {.level = Level::kDiskOnly, .replace = true}));
  faults_->stall_writes = false;
  EXPECT_TRUE(becomes_dense());
  EXPECT_EQ(client.get(tiny_[1])->text(), "another");
  for (int i = 1; i < tiny_.count; i += 2) {
    EXPECT_TRUE(i == 1 || reads_back(client, tiny_[i], tiny_.size));
    EXPECT_FALSE(client.contains(tiny_[i - 1]));
    ASSERT_OK(client.remove(tiny_[i]));
  }
  EXPECT_TRUE(shrinks_to(0));
}

TEST_P(Repacking, ASuccessorFinishesWhatAKillCutShort) {
  TestStore store(config(kMiB));
  const Client client = store.attach();
  put_thinly(client);
  store.kill_coordinator();
  faults_->stall_writes = false;
  store.start_coordinator();
  EXPECT_TRUE(becomes_dense());
  EXPECT_TRUE(tiny_.read_back(client));
}

TEST_P(Repacking, FailedWritesLoseNothingAndItIsTriedAgain) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  put_thinly(client);
  faults_->write_error = ENOSPC;
  faults_->stall_writes = false;
  ASSERT_TRUE(eventually([&] { return faults_->injected > 0; }));
  EXPECT_TRUE(reads_back(client, tiny_[0], tiny_.size));
  faults_->write_error = 0;
  EXPECT_TRUE(becomes_dense());
  EXPECT_TRUE(tiny_.read_back(client));
}

TEST_P(Repacking, ADamagedRecordIsNotPassedOffAsWhole) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "damaged", 100, kOnDisk));
  flip_byte(spill_files(spill_.path()).at(0), 100);
  ASSERT_OK(tiny_.put(client, kOnDisk));
  ASSERT_TRUE(eventually([&] { return spill_files(spill_.path()).size() > 1; }));
  EXPECT_TRUE(fails_with(client.get("damaged"), Code::kCorrupt, {"checksum"}));
  EXPECT_TRUE(becomes_dense());
  EXPECT_TRUE(reads_back(client, tiny_[1], tiny_.size));
}

TEST_P(Repacking, AtTheSpillLimitItMakesRoomBeforeAPutIsRefused) {
  StoreConfig limited = config(kMiB);
  limited.spill.limit = kMiB;
  const TestStore store(limited);
  const Client client = store.attach();
  ASSERT_OK(tiny_.put(client, kOnDisk));
  EXPECT_TRUE(tiny_.read_back(client));
  EXPECT_TRUE(fails_with(put_block(client, "large", kMiB, kOnDisk), Code::kNoSpace));
}

TEST_P(Repacking, AtTheSpillLimitEachRemovalMakesRoomForAPutOfItsSize) {
  StoreConfig limited = config(kMiB);
  limited.spill.limit = 32 * kMiB;
  const TestStore store(limited);
  const Client client = store.attach();
  const Series blocks{"b", 1000, 60 * kKiB - 100};
  int count = 0;
  while (put_block(client, blocks[count], blocks.size, kOnDisk)) ++count;
  EXPECT_GT(count * blocks.size, 31 * kMiB);
  for (int i = 0; i < count; i += 20) {
    ASSERT_OK(client.remove(blocks[i]));
    ASSERT_OK(put_block(client, blocks[i], blocks.size, kOnDisk)) << i;
    ASSERT_LE(store.report().disk.used_bytes, 32 * kMiB);
  }
  EXPECT_TRUE((Series{"b", count, blocks.size}.read_back(client)));
}

TEST_P(Repacking, OnAVolumeThatTheStoreHasFilledScatteredRemovalsLetPutsResume) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), 32 * kMiB);
    StoreConfig optimistic = config(kMiB);
    optimistic.spill.limit = kGiB;
    const TestStore store(optimistic);
    const Client client = store.attach();
    const Series blocks{"b", 1000, 60 * kKiB};
    int count = 0;
    while (put_block(client, blocks[count], blocks.size, kOnDisk)) ++count;
    fill_volume(spill_.path());
    for (int i = 0; i < count; i += 2) ASSERT_OK(client.remove(blocks[i]));
    EXPECT_OK((Series{"later", count * 2 / 5, blocks.size}.put(client, kOnDisk)));
    for (int i = 1; i < count; i += 2) ASSERT_TRUE(reads_back(client, blocks[i], blocks.size));
  });
}

}  // namespace
}  // namespace spillway::testing
