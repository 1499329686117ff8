#include <numeric>
#include <random>

#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class EvictWhenFull : public BothBackends {
 protected:
  static constexpr std::uint64_t kPool = 2 * kMiB;
  static constexpr std::uint64_t kDisk = 8 * kMiB;

  StoreConfig evicting(std::uint64_t limit = kDisk, std::uint64_t pool = kPool) const {
    StoreConfig cache = config(pool);
    cache.spill.limit = limit;
    cache.evict_when_full = true;
    return cache;
  }

  // Those that are left must be the latest, and whole. Returns their bytes.
  static std::uint64_t expect_latest_survive(const TestStore& store, const Series& series) {
    const Client client = store.attach();
    // From the latest back, and with no pins, as a drop ahead of need may come meanwhile.
    int first = series.count;
    while (first > 0 && client.contains(series[first - 1])) --first;
    for (int i = 0; i < first; ++i) EXPECT_FALSE(client.contains(series[i])) << series[i];
    const int kept = series.count - first;
    for (int i = series.count - 1; i >= first + kept / 2; i -= kept / 16 + 1) {
      const View view = client.get(series[i], {.promote = false}).value();
      EXPECT_TRUE(is_block(view.bytes(), series[i], series.size));
    }
    return static_cast<std::uint64_t>(kept) * series.size;
  }

  void overfill(const StoreConfig& cache, std::uint64_t size,
                const PutOptions& options = {}) const {
    const TestStore store(cache);
    const Series offered{"b", static_cast<int>(2 * kDisk / size), size};
    ASSERT_OK(offered.put(store.attach(), options));
    EXPECT_GT(expect_latest_survive(store, offered), kDisk / 2) << size;
    EXPECT_GT(store.report().counters.disk_evictions, 0);
    EXPECT_EQ(store.report().counters.drops, 0);
  }
};
INSTANTIATE_TEST_SUITE_P(, EvictWhenFull, BothBackends::all(), BothBackends::label);

TEST_P(EvictWhenFull, NoPutFailsAndTheLatestBlocksFillMostOfTheLimit) {
  for (const std::uint64_t size : {2 * kKiB, 100 * kKiB, kMiB}) overfill(evicting(), size);
  for (const std::uint64_t size : {100 * kKiB, 3 * kMiB / 2}) overfill(evicting(), size, kOnDisk);
}

TEST_P(EvictWhenFull, AGroupGivesNoProtectionOnDisk) {
  const TestStore store(evicting(kMiB, kMiB));
  const Series blocks{"b", 40, 100 * kKiB};
  ASSERT_OK(blocks.put(store.attach(), {.group = "one"}));
  EXPECT_TRUE(reads_back(store.attach(), blocks[39], blocks.size));
}

TEST_P(EvictWhenFull, ABlockThatNearlyFillsTheLimitStaysUntilRoomIsNeeded) {
  const TestStore store(evicting(kMiB));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "large", 1000 * kKiB, kOnDisk));
  ASSERT_OK(put_block(client, "small", 9 * kKiB, kOnDisk));
  EXPECT_TRUE(reads_back(client, "large", 1000 * kKiB));
}

TEST_P(EvictWhenFull, ASmallVolumeIsTheLimit) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), kDisk);
    overfill(evicting(0), 200 * kKiB);
    overfill(evicting(kGiB), 200 * kKiB);
  });
}

TEST_P(EvictWhenFull, NothingIsDroppedOnAVolumeThatOthersHaveFilled) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), 4 * kDisk);
    const TestStore store(evicting(0));
    const Client client = store.attach();
    const Series cached{"b", 10, 100 * kKiB};
    ASSERT_OK(cached.put(client, kOnDisk));
    const std::string ballast = fill_volume(spill_.path());
    EXPECT_TRUE(fails_with(put_block(client, "next", 100 * kKiB, kOnDisk), Code::kNoSpace));
    EXPECT_TRUE(fails_with(put_block(client, "large", 2 * kMiB, kOnDisk), Code::kNoSpace));
    EXPECT_TRUE(cached.read_back(client));
    fs::remove(ballast);
    EXPECT_TRUE(eventually([&] { return put_block(client, "large", 2 * kMiB, kOnDisk).ok(); }));
  });
}

TEST_P(EvictWhenFull, TinyBlocksThatWereReadAtRandomAreNotDroppedWholesale) {
  const TestStore store(evicting(2 * kMiB, 256 * kKiB));
  const Client client = store.attach();
  const Series first{"first", 5000, 200};
  ASSERT_OK(first.put(client));
  std::vector<int> order(first.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand(1));
  for (const int i : order) (void)client.hold(first[i], {.promote = false});
  const std::uint64_t before = store.report().counters.disk_evictions;
  for (int i = 0; store.report().counters.disk_evictions == before; ++i)
    ASSERT_OK(put_block(client, "next" + std::to_string(i), 32 * kKiB, kOnDisk));
  ASSERT_OK((Series{"last", 4, 32 * kKiB}.put(client, kOnDisk)));
  // Repacking begins with a little over half of them left. Without it, about a quarter stay.
  EXPECT_GT(store.report().blocks, first.count / 3);
}

TEST_P(EvictWhenFull, ColdBlocksThatLieAmongHotOnesGoAndTheHotOnesStay) {
  const TestStore store(evicting(32 * kMiB));
  const Client client = store.attach();
  const Series blocks{"b", 1200, 60 * kKiB};
  constexpr int kAmongFirst = 480;
  for (int i = 0; i < blocks.count; ++i) {
    ASSERT_OK(put_block(client, blocks[i], blocks.size, kOnDisk)) << i;
    ASSERT_LE(store.report().disk.used_bytes, 32 * kMiB);
    for (int hot = 0; i % 40 == 0 && hot < std::min(i, kAmongFirst); hot += 2)
      ASSERT_OK(client.open_stream(blocks[hot])) << hot << " after " << i;
  }
  EXPECT_GT(store.report().blocks * blocks.size, 22 * kMiB);
}

TEST_P(EvictWhenFull, ALimitBelowOneEvictionFromMemoryStillWorks) {
  const TestStore store(evicting(kMiB, 8 * kMiB));
  const Client client = store.attach();
  ASSERT_OK((Series{"small", 128, 64 * kKiB}.put(client)));
  ASSERT_OK(put_block(client, "large", 6 * kMiB));
  EXPECT_TRUE(reads_back(client, "large", 6 * kMiB));
  EXPECT_LE(store.report().disk.used_bytes, kMiB);
}

TEST_P(EvictWhenFull, TinyBlocksThatEachTakeAPageAreNotDroppedWholesale) {
  const TestStore store(evicting(256 * kKiB));
  const Series tiny{"b", 200, 10};
  ASSERT_OK(tiny.put(store.attach(), kOnDisk));
  EXPECT_GT(expect_latest_survive(store, tiny), 48 * tiny.size);
}

TEST_P(EvictWhenFull, ReadPinnedAndOwnedBlocksStay) {
  const TestStore store(evicting());
  const Client client = store.attach();
  constexpr std::uint64_t kSize = 256 * kKiB;
  for (const char* name : {"read", "streamed", "held", "only looked at"})
    ASSERT_OK(put_block(client, name, kSize, kOnDisk));
  ASSERT_OK(put_block(client, "owned", kSize, {.level = Level::kDiskOnly, .owned = true}));
  const Hold hold = client.hold("held").value();
  const Series others{"b", 80, kSize};
  for (int i = 0; i < others.count; ++i) {
    ASSERT_OK(put_block(client, others[i], kSize, kOnDisk));
    if (i % 8 != 0) continue;
    ASSERT_OK(client.get("read"));
    ASSERT_OK(client.open_stream("streamed"));
    (void)client.info("only looked at");
  }
  for (const char* name : {"read", "streamed", "held", "owned"})
    EXPECT_TRUE(reads_back(client, name, kSize));
  EXPECT_FALSE(client.contains("only looked at"));
}

TEST_P(EvictWhenFull, AWriteThatCouldNeverFitDropsNothing) {
  const TestStore store(evicting(2 * kMiB, 4 * kMiB));
  const Client client = store.attach();
  const Series kept{"kept", 10, 100 * kKiB};
  ASSERT_OK(kept.put(client, kOnDisk));
  const auto is_refused = [](const auto& outcome) {
    return fails_with(outcome, Code::kNoSpace, {"--spill-limit"});
  };
  EXPECT_TRUE(is_refused(put_block(client, "large", 2 * kMiB, kOnDisk)));
  EXPECT_TRUE(is_refused(client.create("large", 5 * kMiB)->seal()));
  EXPECT_TRUE(is_refused(client.create_stream("large", {}, 5 * kMiB)));
  EXPECT_TRUE(is_refused(client.create_stream("large")->write(pattern(5 * kMiB, 1))));
  EXPECT_TRUE(is_refused(client.create_stream("large", kOnDisk)->write(pattern(5 * kMiB, 1))));
  ASSERT_OK(put_block(client, "cannot spill", 3 * kMiB));
  EXPECT_TRUE(is_refused(put_block(client, "next", 3 * kMiB, kInMemory)));
  EXPECT_TRUE(kept.read_back(client));
}

TEST_P(EvictWhenFull, NothingIsDroppedIfOwnedBlocksLeaveTooLittle) {
  const TestStore store(evicting(2 * kMiB));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "cached", 100 * kKiB, kOnDisk));
  ASSERT_OK(put_block(client, "owned", 1500 * kKiB, {.level = Level::kDiskOnly, .owned = true}));
  EXPECT_TRUE(fails_with(put_block(client, "next", 900 * kKiB, kOnDisk), Code::kNoSpace));
  EXPECT_TRUE(client.contains("cached"));
  ASSERT_OK(put_block(client, "next", 500 * kKiB, kOnDisk));
  EXPECT_FALSE(client.contains("cached"));
}

TEST_P(EvictWhenFull, ADiskThatStaysFullDoesNotDrainTheCache) {
  const TestStore store(evicting(32 * kMiB));
  const Client client = store.attach();
  ASSERT_OK((Series{"b", 100, 200 * kKiB}.put(client, kOnDisk)));
  faults_->write_error = ENOSPC;
  EXPECT_TRUE(fails_with(put_block(client, "next", 60 * kKiB, kOnDisk), Code::kNoSpace));
  EXPECT_GT(store.report().blocks, 50);
  faults_->write_error = 0;
  EXPECT_OK(put_block(client, "next", 60 * kKiB, kOnDisk));
}

TEST_P(EvictWhenFull, ALimitThatWasLoweredIsReachedAtTheNextWrite) {
  TestStore store(evicting());
  const Series blocks{"b", 60, 100 * kKiB};
  ASSERT_OK(blocks.put(store.attach(), kOnDisk));
  store.kill_coordinator();
  RunningCommand serving =
      start_spillway({"serve", "--store", store.name(), "--spill-limit", "2m"});
  ASSERT_OK(put_block(store.attach(), "next", 100 * kKiB, kOnDisk));
  EXPECT_LE(store.report().disk.used_bytes, 2 * kMiB);
  EXPECT_GT(expect_latest_survive(store, blocks), kMiB);
  ::kill(serving.pid(), SIGKILL);
  serving.wait();
  store.start_coordinator();
}

TEST_P(EvictWhenFull, AFullDirectoryEvictsToo) {
  StoreConfig few = evicting();
  few.max_blocks = 20;
  const TestStore store(few);
  const Series blocks{"b", 60, 100};
  ASSERT_OK(blocks.put(store.attach(), kOnDisk));
  EXPECT_GE(expect_latest_survive(store, blocks), 19 * blocks.size);
}

TEST_P(EvictWhenFull, ManyWorkersThatReadAtRandomAreNeverRefused) {
  const TestStore store(evicting(4 * kMiB));
  std::vector<Child> workers;
  for (const std::uint64_t size : {300, 3000, 30'000}) {
    workers.emplace_back([&store, size] {
      const Client client = store.attach();
      const Series own{std::to_string(size) + "/", 600, size};
      std::minstd_rand random(size);
      for (int i = 0; i < own.count; ++i) {
        ASSERT_OK(put_block(client, own[i], size));
        const std::string earlier = own[static_cast<int>(random() % (i + 1))];
        const Result<View> view = client.get(earlier);
        ASSERT_TRUE(view ? is_block(view->bytes(), earlier, size)
                         : fails_with(view, Code::kNotFound));
      }
    });
  }
  for (Child& worker : workers) EXPECT_EQ(worker.wait(), 0);
  EXPECT_LE(store.report().disk.used_bytes, 4 * kMiB);
}

TEST_P(EvictWhenFull, ExpiredBlocksMakeRoomFirstWhateverThePolicy) {
  for (const bool evict : {false, true}) {
    StoreConfig cache = evicting(kMiB);
    cache.evict_when_full = evict;
    const TestStore store(cache);
    const Client client = store.attach();
    ASSERT_OK(put_block(client, "oldest", 100 * kKiB, kOnDisk));
    for (int i = 0; i < 10; ++i) {
      const std::string name = std::to_string(i);
      ASSERT_OK(
          put_block(client, name, 600 * kKiB, {.level = Level::kDiskOnly, .ttl = Timeout(1)}));
      ASSERT_TRUE(eventually([&] { return !client.contains(name); }));
    }
    EXPECT_TRUE(client.contains("oldest"));
  }
}

}  // namespace
}  // namespace spillway::testing
