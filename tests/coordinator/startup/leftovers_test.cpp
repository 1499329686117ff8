#include <spdlog/spdlog.h>

#include <fstream>
#include <map>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/segment/layout/version.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

using coordinator::Coordinator;

class Leftovers : public ::testing::Test {
 protected:
  StoreConfig in_our_directory(const std::string& store = unique_store_name()) const {
    StoreConfig config = plain_pool(kMiB);
    config.store = store;
    config.max_blocks = 64;
    config.spill_directories = {spill_.path()};
    return config;
  }

  // Leaves a store with a spill file and no coordinator, and returns its directory.
  static std::string abandon(TestStore& store) {
    EXPECT_OK(put_block(store.attach(), "spilled", 1000, kOnDisk));
    store.kill_coordinator();
    return store.report().disk.directories[0];
  }

  // A hash of each file, and of the segment's metadata and pool. The tables between them are
  // unused.
  std::map<std::string, std::uint64_t> fingerprint(const std::string& store) const {
    constexpr std::streamsize kEnd = 8 * kMiB;
    std::string ends(2 * kEnd, '\0');
    std::ifstream shm(segment_path(store), std::ios::binary);
    shm.read(ends.data(), kEnd).seekg(-kEnd, std::ios::end).read(&ends[kEnd], kEnd);
    EXPECT_TRUE(shm.good());
    std::map<std::string, std::uint64_t> hashes{{"", seed_of(ends)}};
    for (const auto& entry : fs::recursive_directory_iterator(spill_.path())) {
      hashes[entry.path()] = entry.is_regular_file() ? seed_of(file_contents(entry.path())) : 0;
    }
    return hashes;
  }

  ScratchDirectory spill_;
};

// Kills a process after its first system call, then another after its second, and so on.
class KilledAtEveryStep : public Leftovers {
 protected:
  void SetUp() override {
    if (!may_trace()) GTEST_SKIP() << "needs ptrace";
    config_.spill.backend = iouring::Backend::kThreads;  // A dead ring takes a while to go.
  }

  static void at_every_step(const std::function<void()>& set_up, const std::function<void()>& body,
                            const std::function<void(int)>& recover) {
    int step = 0;
    for (bool finished = false; !finished && !HasFailure(); ++step) {
      SCOPED_TRACE("after system call " + std::to_string(step));
      set_up();
      finished =
          count_system_calls([] { spdlog::set_level(spdlog::level::off); }, body, step).has_value();
      recover(step);
    }
    EXPECT_GT(step, 10);
  }

  void start() const {
    [[maybe_unused]] const auto* left_open = Coordinator::start(config_).value().release();
  }
  void expect_nothing_left() const {
    EXPECT_FALSE(fs::exists(segment_path(config_.store)));
    EXPECT_TRUE(fs::is_empty(spill_.path()));
  }
  // Either command must do, so they take turns.
  void serve_or_stop(int step) const {
    if (step % 2 == 0) {
      const TestStore store(config_);
      EXPECT_OK(put_block(store.attach(), "new", 1000, kOnDisk));
    } else {
      const Status stopped = coordinator::stop_store(config_.store);
      EXPECT_TRUE(stopped || fails_with(stopped, Code::kNoStore)) << stopped.message();
    }
    expect_nothing_left();
  }

  StoreConfig config_ = in_our_directory();
};

TEST_F(KilledAtEveryStep, AStartNeedsNoCleanUpByHand) {
  at_every_step([] {}, [&] { start(); },
                [&](int step) {
                  const Result<Client> early = Client::attach(config_.store);
                  EXPECT_TRUE(early || fails_with(early, Code::kNoStore)) << early.message();
                  serve_or_stop(step);
                });
}

TEST_F(KilledAtEveryStep, AnAdoptionLosesNoBlock) {
  TestStore store(config_);
  const Series blocks{"b", 6, kMiB / 4};
  ASSERT_OK(blocks.put(store.attach()));
  at_every_step([&] { store.kill_coordinator(); }, [&] { start(); },
                [&](int) {
                  store.start_coordinator();
                  EXPECT_TRUE(blocks.read_back(store.attach()));
                });
}

TEST_F(KilledAtEveryStep, AStopIsFinishedByTheNextCommand) {
  std::optional<TestStore> store;
  at_every_step(
      [&] {
        store.reset();
        store.emplace(config_).skip_final_check();
        abandon(*store);
      },
      [&] { coordinator::stop_store(config_.store).throw_if_error(); },
      [&](int step) { serve_or_stop(step); });
}

TEST_F(Leftovers, OfManyThatStartOrAdoptAtOnceExactlyOneWins) {
  const StoreConfig config = in_our_directory();
  const ScratchDirectory notes;
  for (const char* round : {"/create", "/adopt"}) {
    const std::string outcomes = notes.path() + round;
    const Latch go;
    std::vector<Child> rivals;
    rivals.reserve(6);
    for (int i = 0; i < 6; ++i) {
      rivals.emplace_back([&] {
        ASSERT_TRUE(go.wait());
        const auto started = Coordinator::start(config);
        std::ofstream(outcomes, std::ios::app) << (started                                  ? 'w'
                                                   : started.code() == Code::kAlreadyExists ? 'l'
                                                                                            : '?');
        sleep_until_killed();
      });
    }
    for (int i = 0; i < 6; ++i) go.post();
    EXPECT_TRUE(eventually([&] { return file_contents(outcomes).size() == 6; }));
    std::string seen = file_contents(outcomes);
    std::ranges::sort(seen);
    EXPECT_EQ(seen, "lllllw");
    EXPECT_EQ(std::distance(fs::directory_iterator(spill_.path()), {}), 1);
  }
  EXPECT_OK(coordinator::stop_store(config.store));
}

TEST_F(Leftovers, DirectoriesWhoseSegmentIsGoneAreRemovedAtTheNextStart) {
  TestStore renamed(in_our_directory());
  TestStore same_name(in_our_directory());
  TestStore rebooted(in_our_directory());
  const Words orphans{abandon(renamed), abandon(same_name), abandon(rebooted)};
  std::string owner = file_contents(orphans[2] + "/owner");
  const std::string boot = file_contents("/proc/sys/kernel/random/boot_id").substr(0, 36);
  std::ofstream(orphans[2] + "/owner") << owner.replace(owner.find(boot), 8, "00000000");
  for (TestStore* store : {&renamed, &same_name, &rebooted}) {
    store->skip_final_check();
    fs::remove(segment_path(store->name()));
  }

  same_name.start_coordinator();
  for (const std::string& orphan : orphans) EXPECT_FALSE(fs::exists(orphan)) << orphan;
}

TEST_F(Leftovers, DirectoriesOfLivingStoresAndOfSparkAreNeverRemoved) {
  const TestStore served(in_our_directory());
  ASSERT_OK(put_block(served.attach(), "spilled", 1000, kOnDisk));
  TestStore unattended(in_our_directory());
  abandon(unattended);
  const fs::path sparks = spill_.path() + "/blockmgr-0b1d7c52-6a0e-4d5c-9d58-3f4f1c2e7a90";
  fs::create_directories(sparks / "0c");
  fs::permissions(sparks, fs::perms::owner_all);
  std::ofstream(sparks / "0c/rdd_1_1") << "a partition";

  {
    const TestStore next(in_our_directory());
  }
  EXPECT_EQ(file_contents(sparks / "0c/rdd_1_1"), "a partition");
  EXPECT_EQ(spill_files(spill_.path()).size(), 2U);
}

TEST_F(Leftovers, AStoreInAnotherContainerIsNotTakenForGone) {
  const TestStore outside(in_our_directory());
  ASSERT_OK(put_block(outside.attach(), "spilled", 1000, kOnDisk));
  with_private_mounts([&] {
    mount_tmpfs("/dev/shm", 64 * kMiB);
    const TestStore namesake(in_our_directory(outside.name()));
  });
  EXPECT_TRUE(reads_back(outside.attach(), "spilled", 1000));
}

TEST_F(Leftovers, ConflictingSettingsAreRefusedByNameAndTouchNothing) {
  TestStore store(in_our_directory());
  abandon(store);
  const auto before = fingerprint(store.name());
  for (const Words& conflict :
       std::vector<Words>{{"--memory", "2m", "sizes"},
                          {"--off-heap", "1m", "sizes"},
                          {"--max-blocks", "65", "--max-blocks"},
                          {"--max-workers", "3", "--max-workers"},
                          {"--share-with", "61100", "--share-with"},
                          {"--spill-dir", spill_.path() + "/b", "--spill-dir"}}) {
    const auto refused = run_spillway({"serve", "--store", store.name(), conflict[0], conflict[1]});
    EXPECT_EQ(refused.status, 2);
    EXPECT_TRUE(says(refused.err,
                     {conflict[2], conflict[2] == "sizes" ? "spillway resize" : "spillway stop"}));
  }
  EXPECT_EQ(fingerprint(store.name()), before);
}

TEST_F(Leftovers, AnotherLayoutVersionIsRefusedUntouchedButCanBeStopped) {
  for (const bool with_coordinator : {false, true}) {
    TestStore store(in_our_directory());
    store.skip_final_check();
    abandon(store);
    if (with_coordinator) store.start_coordinator();
    map_segment(store.name())->preamble.layout_version = 999;

    const Words versions{"layout version 999", std::to_string(segment::kLayoutVersion), "stop"};
    EXPECT_TRUE(fails_with(Client::attach(store.name()), Code::kIncompatible, versions));
    if (!with_coordinator) {
      const auto before = fingerprint(store.name());
      for (const char* command : {"serve", "status", "ls", "check"}) {
        const CommandResult refused = run_spillway({command, "--store", store.name()});
        EXPECT_EQ(refused.status, 7) << command;
        EXPECT_TRUE(says(refused.err, versions));
      }
      EXPECT_EQ(fingerprint(store.name()), before);
    }

    EXPECT_EQ(run_spillway({"stop", "--store", store.name()}).status, 0);
    EXPECT_FALSE(fs::exists(segment_path(store.name())));
    EXPECT_TRUE(fs::is_empty(spill_.path()));
  }
}

TEST_F(Leftovers, ASegmentThatWasCutShortIsRefusedAndCanBeStopped) {
  TestStore store(in_our_directory());
  store.skip_final_check();
  abandon(store);
  fs::resize_file(segment_path(store.name()), 64 * kKiB);
  EXPECT_TRUE(fails_with(Client::attach(store.name()), Code::kCorrupt, {"spillway stop"}));
  EXPECT_TRUE(fails_with(Coordinator::start(store.config()), Code::kCorrupt, {"spillway stop"}));
  EXPECT_OK(coordinator::stop_store(store.name()));
  EXPECT_TRUE(fs::is_empty(spill_.path()));
}

}  // namespace
}  // namespace spillway::testing
