#include <fcntl.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "iouring/spill_store.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/coordinator/disk/spill_directories.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// What happens to a spill directory, or to its volume, behind the store's back.
class SpillVolume : public BothBackends {
 protected:
  static constexpr std::uint64_t kPool = 8 * kMiB;

  static void empty_the_pool(const Client& client) {
    ASSERT_OK(client.create("pressure", kPool, kInMemory));
  }

  // Leaves `resident_` in memory with disk copies.
  void put_with_copies(const TestStore& store) const {
    const Client client = store.attach();
    ASSERT_OK(resident_.put(client));
    empty_the_pool(client);
    ASSERT_TRUE(resident_.read_back(client));
  }

  void expect_written_again(const TestStore& store) const {
    const auto twice = static_cast<std::uint64_t>(resident_.count) * 2;
    ASSERT_TRUE(eventually([&] { return store.report().disk.spilled_blocks >= twice; }));
    const Client client = store.attach();
    empty_the_pool(client);
    EXPECT_TRUE(resident_.read_back(client));
  }

  // Runs `body` with a new ext4 on `spill_`, or skips the test.
  void on_ext4(const std::string& options, const std::function<void()>& body) const {
    const ScratchDirectory images;
    const auto mount_it = [&] {
      const char* script = "rm -f $0 && mkfs.ext4 -qF -b 4096 $0 128m && mount -o $2 $0 $1";
      return RunningCommand({"sh", "-c", script, images.path() + "/image", spill_.path(), options})
                 .wait()
                 .status == 0;
    };
    if (!is_permitted([&] { return leave_shared_mounts() && mount_it(); }))
      GTEST_SKIP() << "needs mkfs.ext4 and the privilege to mount a loop device";
    with_private_mounts([&] {
      ASSERT_TRUE(mount_it());
      body();
    });
  }

  const Series resident_{"resident", 4, kMiB};
  const Series on_disk_{"on disk", 4, 100'000};
};
INSTANTIATE_TEST_SUITE_P(, SpillVolume, BothBackends::all(), BothBackends::label);

// So that the store does not mend a directory while the test is still taking it apart.
void while_stopped(const TestStore& store, const std::function<void()>& harm) {
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  harm();
  ASSERT_EQ(kill(store.coordinator_pid(), SIGCONT), 0);
}

TEST_P(SpillVolume, ADeletedDirectoryIsMadeAgainAndResidentBlocksAreWrittenAgain) {
  const TestStore store(config(kPool));
  put_with_copies(store);
  const std::string directory = store.report().disk.directories[0];
  while_stopped(store, [&] { fs::remove_all(spill_.path()); });
  expect_written_again(store);

  EXPECT_EQ(coordinator::find_owner(directory).store, store.name());
  for (const std::string& held : {directory, directory + "/fence"}) {
    const os::Descriptor fd(open(held.c_str(), O_RDONLY | O_CLOEXEC));
    EXPECT_TRUE(fd && flock(fd.get(), LOCK_EX | LOCK_NB) != 0) << held;
  }
}

TEST_P(SpillVolume, DeletedOrCutFilesCostOnlyTheBlocksThatWereNotInMemory) {
  for (const bool cut : {false, true}) {
    const TestStore store(config(kPool));
    const Client client = store.attach();
    put_with_copies(store);
    ASSERT_OK(put_block(client, "lost", 100, kOnDisk));
    while_stopped(store, [&] {
      for (const fs::path& file : spill_files(spill_.path())) {
        if (cut) {
          const os::Descriptor emptied(open(file.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
        } else {
          fs::remove(file);
        }
      }
    });
    ASSERT_TRUE(eventually([&] { return store.report().disk.spilled_blocks >= 9; }));
    expect_written_again(store);
    // A process that still has the file open could read it.
    Child fresh([&] { EXPECT_TRUE(fails_with(client.get("lost"), Code::kCorrupt)); });
    EXPECT_EQ(fresh.wait(), 0);
  }
}

TEST_P(SpillVolume, FilesDeletedWhileNoCoordinatorRanAreWrittenAgain) {
  TestStore store(config(kPool));
  put_with_copies(store);
  store.kill_coordinator();
  for (const fs::path& file : spill_files(spill_.path())) fs::remove(file);
  store.start_coordinator();
  expect_written_again(store);
}

TEST_P(SpillVolume, ADirectoryThatHeldNothingIsMadeAgainAtAdoption) {
  TestStore store(config(kPool));
  store.kill_coordinator();
  fs::remove_all(spill_.path());
  store.start_coordinator();
  EXPECT_OK(on_disk_.put(store.attach(), kOnDisk));
}

TEST_P(SpillVolume, AStoreWhoseOnlyVolumeIsAwayIsNotAdopted) {
  const ScratchDirectory away;
  TestStore store(config(kPool));
  ASSERT_OK(on_disk_.put(store.attach(), kOnDisk));
  const std::string directory = store.report().disk.directories[0];
  store.kill_coordinator();
  fs::rename(directory, away.path() + "/volume");
  const CommandResult refused = run_spillway({"serve", "--store", store.name()});
  EXPECT_NE(refused.status, 0);
  EXPECT_TRUE(says(refused.err, {directory, "mount its volume"}));
  EXPECT_FALSE(fs::exists(directory));

  fs::rename(away.path() + "/volume", directory);
  store.start_coordinator();
  EXPECT_TRUE(on_disk_.read_back(store.attach()));
}

TEST_P(SpillVolume, BlocksOnAVolumeThatIsAwayKeepTheirNamesUntilItReturnsOrIsGivenUp) {
  for (const bool returns : {true, false}) {
    const ScratchDirectory second;
    const ScratchDirectory away;
    StoreConfig settings = config(kPool);
    settings.spill_directories.push_back(second.path());
    TestStore store(settings);
    const Client client = store.attach();
    ASSERT_OK(on_disk_.put(client, kOnDisk));
    const std::string directory = store.report().disk.directories[1];
    store.kill_coordinator();
    fs::rename(directory, away.path() + "/volume");
    store.start_coordinator();

    // The directories take turns.
    EXPECT_TRUE(reads_back(client, on_disk_[0], on_disk_.size));
    EXPECT_TRUE(fails_with(client.get(on_disk_[1]), Code::kIo, {directory, "mount"}));
    EXPECT_OK(resident_.put(client, kOnDisk));
    EXPECT_TRUE(client.contains(on_disk_[1]));
    ASSERT_FALSE(fs::exists(directory));
    if (returns) {
      fs::rename(away.path() + "/volume", directory);
      EXPECT_TRUE(on_disk_.read_back(client));
    } else {
      ASSERT_EQ(mkdir(directory.c_str(), 0700), 0);
      for (const int i : {1, 3}) EXPECT_TRUE(fails_with(client.get(on_disk_[i]), Code::kCorrupt));
    }
  }
}

TEST(PersistentDirectory, IsNeverMadeAgain) {
  const ScratchDirectory scratch;
  const std::string gone = scratch.path() + "/data";
  const auto restore =
      coordinator::spill_directory_restorer({scratch.path(), gone}, {geteuid(), "name"}, -1);
  EXPECT_OK(restore(0));
  EXPECT_TRUE(fails_with(restore(1), Code::kIo, {gone, "persistent"}));
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_P(SpillVolume, AStreamMovesWhenItsDirectoryFails) {
  for (const bool compress : {false, true}) {
    const ScratchDirectory second;
    StoreConfig settings = config(kMiB);
    settings.spill.compress = compress;
    settings.spill_directories.push_back(second.path());
    const TestStore store(settings);
    const Client client = store.attach();
    const std::vector<std::byte> bytes = pattern(12 * kMiB + 5, seed_of("stream"));
    StreamWriter writer = client.create_stream("stream", kOnDisk).value();
    ASSERT_OK(writer.write(std::span(bytes).first(6 * kMiB)));
    ASSERT_GE(disk_use(spill_.path()), 6 * kMiB);

    faults_->confine_errors_to(spill_.path());
    faults_->write_error = compress ? ENOSPC : EIO;
    ASSERT_OK(writer.write(std::span(bytes).subspan(6 * kMiB)));
    ASSERT_OK(writer.seal());
    EXPECT_TRUE(reads_back(client, "stream", bytes.size()));
    EXPECT_TRUE(eventually([&] { return disk_use(spill_.path()) == 0; }));
    EXPECT_TRUE(eventually([&] { return store.report().disk.used_bytes < 13 * kMiB; }));
    faults_->write_error = 0;
  }
}

TEST_P(SpillVolume, AStreamThatNoDirectoryTakesFailsWithTheDisksError) {
  const ScratchDirectory second;
  StoreConfig settings = config(kMiB);
  settings.spill_directories.push_back(second.path());
  const TestStore store(settings);
  StreamWriter writer = store.attach().create_stream("stream", kOnDisk).value();
  const std::vector<std::byte> bytes = pattern(3 * kMiB, 1);
  ASSERT_OK(writer.write(bytes));
  faults_->write_error = EIO;
  EXPECT_TRUE(fails_with(writer.write(bytes), Code::kIo, {"Input/output error"}));
  EXPECT_TRUE(eventually([&] { return disk_use(spill_.path()) + disk_use(second.path()) == 0; }));
}

// <linux/fs.h> clashes with <sys/mount.h> in some versions of glibc.
constexpr unsigned long kFreeze = _IOWR('X', 119, int);
constexpr unsigned long kThaw = _IOWR('X', 120, int);

class Frozen {
 public:
  explicit Frozen(const std::string& mount_point)
      : fd_(open(mount_point.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    EXPECT_EQ(ioctl(fd_.get(), kFreeze, 0), 0);
  }
  ~Frozen() { ioctl(fd_.get(), kThaw, 0); }

 private:
  os::Descriptor fd_;
};

TEST_P(SpillVolume, WhileItIsFrozenOnlyWritesWait) {
  on_ext4("loop", [&] {
    TestStore store(config(kPool));
    const Client client = store.attach();
    ASSERT_OK(on_disk_.put(client, kOnDisk));
    ASSERT_OK(put_block(client, "removed", 3 * kMiB, kOnDisk));
    store.kill_coordinator();
    {
      const Frozen frozen(spill_.path());
      store.start_coordinator();
      EXPECT_TRUE(reads_back(client, "removed", 3 * kMiB));
    }
    ASSERT_OK(put_block(client, "opens a pack", 100, kOnDisk));
    {
      const Frozen frozen(spill_.path());
      const Client impatient = store.attach({.timeout = kBrief});
      for (const std::uint64_t size : {kKiB, 2 * kMiB})
        EXPECT_TRUE(fails_with(put_block(impatient, "waits", size, kOnDisk), Code::kTimedOut));
      EXPECT_OK(client.remove("removed"));
      EXPECT_TRUE(on_disk_.read_back(client));
      const std::uint64_t reaped = store.report().counters.reaped_workers;
      worker_holding(store, [](const Client& own) { return own.create("draft", 100); }).kill();
      EXPECT_TRUE(eventually([&] { return store.report().counters.reaped_workers > reaped; }));
    }
    EXPECT_OK(resident_.put(client, kOnDisk));
  });
}

TEST_P(SpillVolume, WhileAPersistentOneIsFrozenWithTheLogOnItOnlyWritesWait) {
  on_ext4("loop", [&] {
    const std::string log = spill_.path() + "/log";
    const Served served({"--memory", "8m", "--persist", spill_.path() + "/home", "--log-file", log,
                         "--log-level", "debug"});
    const Client client = served.attach();
    ASSERT_OK(on_disk_.put(client, kOnDisk));
    ASSERT_OK(client.flush());
    {
      const Frozen frozen(spill_.path());
      ASSERT_OK(resident_.put(client));
      EXPECT_TRUE(fails_with(Client::attach({.store = served.name, .timeout = kBrief})->flush(),
                             Code::kTimedOut));
      for (int round = 0; round < 2; ++round) {  // Each reaping is logged.
        const std::uint64_t reaped = client.report()->counters.reaped_workers;
        Child([&] {
          const Client own = served.attach();
          raise(SIGKILL);
        }).wait();
        ASSERT_TRUE(eventually([&] { return client.report()->counters.reaped_workers > reaped; }));
        EXPECT_TRUE(on_disk_.read_back(client));
      }
    }
    EXPECT_OK(client.flush());
    EXPECT_TRUE(eventually([&] { return says(file_contents(log), {"reaped the worker"}); }));
  });
}

TEST_P(SpillVolume, APersistentOneIsAdoptedThoughFrozenOrReadOnly) {
  on_ext4("loop", [&] {
    const auto remount = [&](unsigned long flags) {
      return mount(nullptr, spill_.path().c_str(), nullptr, MS_REMOUNT | flags, nullptr) == 0;
    };
    StoreConfig lasting = config(kPool);
    lasting.spill_directories.clear();
    lasting.persist = spill_.path() + "/home";
    TestStore store(lasting);
    const Client client = store.attach();
    ASSERT_OK(on_disk_.put(client, kOnDisk));
    ASSERT_OK(client.flush());
    store.kill_coordinator();
    {
      const Frozen frozen(spill_.path());
      store.start_coordinator();
      EXPECT_TRUE(on_disk_.read_back(client));
    }
    ASSERT_OK(client.flush());
    store.kill_coordinator();
    ASSERT_TRUE(eventually([&] { return remount(MS_RDONLY); }));
    store.start_coordinator();
    EXPECT_TRUE(on_disk_.read_back(client));
    EXPECT_TRUE(fails_with(client.flush(), Code::kIo, {"Read-only"}));
    ASSERT_TRUE(remount(0));
    EXPECT_TRUE(eventually([&] { return client.flush().ok(); }));
  });
}

TEST_P(SpillVolume, OneThatIsReadOnlyIsAdoptedAndOnlyWritesFail) {
  with_private_mounts([&] {
    mount_tmpfs(spill_.path(), 16 * kMiB);
    const auto remount = [&](unsigned long flags) {
      return mount(nullptr, spill_.path().c_str(), nullptr, MS_REMOUNT | flags, nullptr) == 0;
    };
    TestStore store(config(kPool));
    const Client client = store.attach();
    ASSERT_OK(on_disk_.put(client, kOnDisk));
    store.kill_coordinator();
    ASSERT_TRUE(eventually([&] { return remount(MS_RDONLY); }));  // A dead ring lingers.

    store.start_coordinator();
    EXPECT_TRUE(on_disk_.read_back(client));
    EXPECT_TRUE(fails_with(put_block(client, "next", 100, kOnDisk), Code::kIo, {"Read-only"}));
    EXPECT_EQ(store.report().disk.failed_directories, 1U);
    ASSERT_TRUE(remount(0));
    EXPECT_OK(put_block(client, "next", 100, kOnDisk));
  });
}

#ifdef STATX_DIOALIGN
TEST_P(SpillVolume, OneThatOnlyPretendsToDoDirectIoIsCalledBuffered) {
  on_ext4("loop,data=journal", [&] {
    const os::Descriptor file(open(spill_.path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    struct statx found{};
    statx(file.get(), "", AT_EMPTY_PATH, STATX_DIOALIGN, &found);
    if ((found.stx_mask & STATX_DIOALIGN) == 0) return;  // Before Linux 6.1 nothing tells.
    EXPECT_TRUE(fails_with(iouring::probe_direct_io(spill_.path()), Code::kIo, {"page cache"}));
    EXPECT_FALSE(TestStore(config(kPool)).report().disk.direct);
    StoreConfig insistent = config(kPool);
    insistent.store = unique_store_name();
    insistent.spill.mode = iouring::SpillMode::kDirect;
    EXPECT_TRUE(fails_with(coordinator::Coordinator::start(insistent), Code::kIo, {"page cache"}));
  });
}
#endif

TEST(FileSizeLimit, BelowTheSegmentsIsNamedAndLeavesNothing) {
  for (const rlim_t limit : {rlim_t{0}, rlim_t{kMiB}}) {
    const ScratchDirectory spill;
    StoreConfig settings = plain_pool(8 * kMiB);
    settings.store = unique_store_name();
    settings.spill_directories = {spill.path()};
    Child limited([&] {
      rlimit before{};
      getrlimit(RLIMIT_FSIZE, &before);
      const rlimit low{limit, before.rlim_max};
      ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
      const Status refused = coordinator::Coordinator::start(settings).status();
      setrlimit(RLIMIT_FSIZE, &before);
      EXPECT_TRUE(fails_with(refused, Code::kNoSpace, {"ulimit -f"}));
    });
    EXPECT_EQ(limited.wait(), 0);
    EXPECT_FALSE(fs::exists(segment_path(settings.store)));
    EXPECT_TRUE(fs::is_empty(spill.path()));
  }
}

}  // namespace
}  // namespace spillway::testing
