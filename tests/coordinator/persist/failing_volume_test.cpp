// If a flush succeeds, what it covers reopens, whatever the volume has been through.
#include <regex>
#include <set>
#include <thread>

#include "tests/coordinator/persist/fixture.hpp"
#include "tests/support/loop_volume.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class FailingVolume : public Persistent, public ::testing::WithParamInterface<std::string> {
 protected:
  static constexpr int kBlocks = 20;
  static constexpr std::uint64_t kSize = 50'000;

  // Runs `body` with `config_` on a volume of its own, or skips the test.
  void on_volume(const std::function<void(const LoopVolume&)>& body) {
    if (!LoopVolume::is_possible(GetParam()))
      GTEST_SKIP() << "needs mkfs." << GetParam() << " and the privilege to mount a loop device";
    with_private_mounts([&] {
      const LoopVolume volume(GetParam());
      config_.persist = volume.path() + "/home";
      body(volume);
      if (store_) store_->lose_memory();
      store_.reset();
    });
  }

  static void put_all(const Client& client, std::uint64_t version, PutOptions options = {}) {
    for (int i = 0; i < kBlocks; ++i)
      ASSERT_OK(put_named(client, std::to_string(i), kSize, options, version));
  }
  static AssertionResult has_all(const Client& client, std::uint64_t version) {
    for (int i = 0; i < kBlocks; ++i) {
      if (auto has = has_named(client, std::to_string(i), kSize, version); !has) return has;
    }
    return ::testing::AssertionSuccess();
  }

  // While this directory is there, a save waits before it syncs anything.
  std::string let_syncs_stall() {
    config_.spill.sync = [stall = path("stall")](int fd) {
      (void)eventually([&] { return !fs::exists(stall); });
      return iouring::sync_to_device(fd);
    };
    return path("stall");
  }

  void lose_unsynced_writes(const LoopVolume& volume) {
    volume.shut_down();
    store_->kill_coordinator();
    volume.remount();
    fs::remove(path("stall"));
    store_->start_coordinator();
  }

  Client cut_power(const LoopVolume& volume) {
    volume.shut_down();
    store_->lose_memory();
    volume.remount();
    return reopen();
  }

  void stop() {
    const CommandResult stopped = run({"stop"});
    store_->skip_final_check();
    ASSERT_EQ(stopped.status, 0) << stopped;
  }
};
INSTANTIATE_TEST_SUITE_P(, FailingVolume, ::testing::Values("ext4", "xfs"),
                         [](const auto& test) { return test.param; });

constexpr PutOptions kOnlyOnDisk{.level = Level::kDiskOnly};

TEST_P(FailingVolume, BlocksInMemoryWhoseCopiesARemountLostAreWrittenAgain) {
  on_volume([&](const LoopVolume& volume) {
    const std::string stall = let_syncs_stall();
    const Client client = reopen();
    const auto empty_the_pool = [&] { ASSERT_OK(client.create("pressure", 8 * kMiB)); };
    put_all(client, 0);
    ASSERT_OK(client.flush());
    fs::create_directory(stall);
    put_all(client, 1);
    empty_the_pool();
    ASSERT_TRUE(has_all(client, 1));

    lose_unsynced_writes(volume);
    empty_the_pool();
    ASSERT_OK(client.flush());
    EXPECT_TRUE(has_all(cut_power(volume), 1));
  });
}

TEST_P(FailingVolume, BlocksThatARemountLostFailEachFlushAndLeaveTheirSavedVersions) {
  on_volume([&](const LoopVolume& volume) {
    config_.spill.mode = iouring::SpillMode::kBuffered;
    const std::string stall = let_syncs_stall();
    Client client = reopen();
    put_all(client, 0);
    ASSERT_OK(client.flush());
    const auto lose_new_versions = [&] {
      fs::create_directory(stall);
      put_all(client, 1, kOnlyOnDisk);
      lose_unsynced_writes(volume);
      ASSERT_OK(put_named(client, "other", 100));
      EXPECT_FALSE(client.flush().ok());
      for (int again = 0; again < 2; ++again)
        EXPECT_THAT(client.flush().message(), HasSubstr("put them again or remove them"));
    };
    lose_new_versions();
    client = cut_power(volume);
    EXPECT_TRUE(has_all(client, 0));
    EXPECT_TRUE(has_named(client, "other", 100));

    put_all(client, 0);
    ASSERT_OK(client.flush());
    lose_new_versions();
    put_all(client, 2);
    ASSERT_OK(client.flush());
    EXPECT_TRUE(has_all(cut_power(volume), 2));
  });
}

TEST_P(FailingVolume, SavedBlocksOutliveARemountThatLosesTheirRepackedCopies) {
  on_volume([&](const LoopVolume& volume) {
    constexpr int kSmall = 4000;
    Client client = reopen();
    for (int i = 0; i < kSmall; ++i) ASSERT_OK(put_named(client, std::to_string(i), 500));
    ASSERT_OK(client.flush());
    std::this_thread::sleep_for(std::chrono::seconds(2));  // Seals are timed in whole seconds.
    const Latch repacked;
    std::set<fs::path> old_files;
    for (const fs::path& file : spill_files(config_.persist)) {
      if (file_contents(file).starts_with("SPWR")) old_files.insert(fs::canonical(file));
    }
    config_.spill.mode = iouring::SpillMode::kBuffered;
    config_.spill.sync = [&](int fd) {
      const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(fd));
      if (file.filename().string().starts_with("spill_") && fs::exists(path("stall")) &&
          !old_files.contains(file)) {
        repacked.post();
        sleep_until_killed();
      }
      return iouring::sync_to_device(fd);
    };
    client = reboot();
    fs::create_directory(path("stall"));
    for (int i = 0; i < kSmall; ++i) {
      if (i % 4 != 0) {
        ASSERT_OK(client.remove(std::to_string(i)));
      }
    }
    ASSERT_TRUE(repacked.wait());

    lose_unsynced_writes(volume);
    for (int i = 0; i < kSmall; i += 4) ASSERT_TRUE(has_named(client, std::to_string(i), 500));
    ASSERT_OK(client.flush());
    cut_power(volume);
    EXPECT_TRUE(store_->check());
  });
}

TEST_P(FailingVolume, BlocksThatOnlyThePageCacheHasAfterAFailedSyncAreWrittenAgain) {
  for (const bool restarts : {false, true}) {
    on_volume([&](const LoopVolume& volume) {
      config_.spill.mode = iouring::SpillMode::kBuffered;
      const Client client = reopen();
      put_all(client, 0);
      ASSERT_OK(client.flush());
      volume.fail_writes();
      put_all(client, 1, kOnlyOnDisk);
      ASSERT_OK(put_named(client, "a file of its own", 17 * kMiB, kOnlyOnDisk));
      for (int again = 0; again < 2; ++again) EXPECT_FALSE(client.flush().ok());
      ASSERT_TRUE(has_all(client, 1));
      if (restarts) store_->kill_coordinator();
      volume.mend_writes();
      if (restarts) store_->start_coordinator();

      ASSERT_OK(client.flush());
      EXPECT_TRUE(has_all(client, 1));
      const Client reopened = cut_power(volume);
      EXPECT_TRUE(has_all(reopened, 1));
      EXPECT_TRUE(has_named(reopened, "a file of its own", 17 * kMiB));
    });
  }
}

TEST_P(FailingVolume, OnceOthersHaveFilledItRemovingStoppingAndReopeningStillWork) {
  on_volume([&](const LoopVolume& volume) {
    constexpr int kTiny = 100;  // Their removals free nothing, and use up any reserve.
    Client client = reopen();
    for (int i = 0; i < kTiny; ++i) ASSERT_OK(put_named(client, "tiny" + std::to_string(i), 20));
    for (int i = 0; i < 8; ++i) ASSERT_OK(put_named(client, "large" + std::to_string(i), kMiB));
    put_all(client, 0);
    ASSERT_OK(client.flush());
    for (int i = 0; i < kTiny; ++i) {
      volume.fill();
      ASSERT_OK(client.remove("tiny" + std::to_string(i)));
      ASSERT_OK(client.flush()) << i;
    }
    for (int i = 0; i < 40; ++i) {
      stop();
      volume.fill();
      client = reopen();
    }
    const std::uint64_t before = disk_use(config_.persist);
    ASSERT_OK(client.remove_prefix("large"));
    ASSERT_OK(client.flush());
    EXPECT_TRUE(eventually([&] { return disk_use(config_.persist) + 7 * kMiB < before; }));
    volume.fill();
    client = cut_power(volume);
    EXPECT_EQ(client.list()->size(), kBlocks);
    EXPECT_TRUE(has_all(client, 0));
    EXPECT_EQ(client.report()->persistence.damage, "");
  });
}

TEST_P(FailingVolume, SmallBlocksGiveTheirSpaceBackThoughThereIsNoRoomToRepack) {
  on_volume([&](const LoopVolume& volume) {
    const Client client = reopen();
    for (int i = 0; i < 1000; ++i) ASSERT_OK(put_named(client, std::to_string(i), 20'000));
    ASSERT_OK(client.flush());
    volume.fill();
    for (int i = 0; i < 1000; ++i) {
      if (i % 10 != 0) {
        ASSERT_OK(client.remove(std::to_string(i)));
      }
    }
    ASSERT_OK(client.flush());
    EXPECT_TRUE(eventually([&] { return disk_use(config_.persist) < 5 * kMiB; }));
  });
}

TEST_P(FailingVolume, WhatCannotBeSavedOnAFullOneHoldsBackNoRemoval) {
  on_volume([&](const LoopVolume& volume) {
    const std::string stall = let_syncs_stall();
    const auto long_name = [](int i) { return std::string(200, 'n') + std::to_string(i); };
    const Client client = reopen();
    ASSERT_OK(put_named(client, "large", 30 * kMiB));
    ASSERT_OK(client.flush());
    // These are written, and their catalog entries need far more than the catalog's reserve. Each
    // fills its page, or repacking could make that room.
    fs::create_directory(stall);
    for (int i = 0; i < 2000; ++i) ASSERT_OK(put_named(client, long_name(i), 3800, kOnlyOnDisk));
    volume.fill();
    fs::remove(stall);
    ASSERT_OK(put_named(client, "unwritten", kMiB));
    EXPECT_EQ(client.flush().code(), Code::kNoSpace);
    EXPECT_NE(run({"stop"}).status, 0);

    ASSERT_OK(client.remove("large"));
    stop();
    const Client reopened = cut_power(volume);
    EXPECT_EQ(reopened.list()->size(), 2001);
    EXPECT_TRUE(has_named(reopened, "unwritten", kMiB));
  });
}

TEST_F(Persistent, AtTheLimitWhatStopAdvisesLosesNothing) {
  config_.spill.limit = kMiB;
  ASSERT_OK(put_named(reopen(), "block", 2 * kMiB));
  const CommandResult refused = run({"stop"});
  ASSERT_NE(refused.status, 0);
  std::smatch advice;
  ASSERT_TRUE(std::regex_search(refused.err, advice,
                                std::regex("`spillway resize --store (\\S+) --spill-limit SIZE`")))
      << refused;
  store_->skip_final_check();
  ASSERT_EQ(run_spillway({"resize", "--store", advice[1], "--spill-limit", "4m"}).status, 0);
  ASSERT_EQ(run({"stop"}).status, 0);
  config_.spill.limit = 0;
  EXPECT_TRUE(has_named(reopen(), "block", 2 * kMiB));
}

}  // namespace
}  // namespace spillway::testing
