#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "iouring/spill_store.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/read_faults.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

void push_out(const Client& client, std::uint64_t pool_size) {
  ASSERT_OK(client.create("pressure", pool_size, kInMemory));
}

std::size_t open_spill_files() {
  return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [](const auto& entry) {
    std::error_code gone;
    return fs::read_symlink(entry, gone).filename().string().starts_with("spill_");
  });
}

fs::path socket_of(const TestStore& store) {
  return store::file_socket_path(geteuid(), map_segment(store.name())->preamble);
}

TEST(DiskReads, NeedNoCoordinator) {
  for (const bool killed : {true, false}) {
    TestStore store(4 * kMiB);
    const Client client = store.attach();
    const Series spilled{"spilled", 12, kMiB};
    ASSERT_OK(spilled.put(client));
    ASSERT_OK(put_block(client, "large", 5 * kMiB + 1));
    push_out(client, 4 * kMiB);
    ASSERT_TRUE(disk_comes_to_rest(store));
    if (killed) store.kill_coordinator();
    ASSERT_TRUE(killed || store.stop_outside_the_lock(store.coordinator_pid()));

    EXPECT_TRUE(spilled.read_back(client));
    EXPECT_TRUE(client.get(spilled[0])->in_shared_memory());
    EXPECT_TRUE(reads_back(client, "large", 5 * kMiB + 1));
    // These could only be evicted by a write.
    ASSERT_OK((Series{"unwritten", 4, kMiB}.put(client)));
    EXPECT_TRUE(spilled.read_back(client));
    EXPECT_FALSE(client.get(spilled[0])->in_shared_memory());
    const auto views = client.get_many(Words{spilled[1], spilled[2]});
    EXPECT_TRUE(is_block(views.at(1)->bytes(), spilled[2], kMiB));
    if (killed) store.start_coordinator();
    kill(store.coordinator_pid(), SIGCONT);
  }
}

TEST(DiskReads, GoOnPastAWorkerThatIsStoppedInTheLock) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "spilled", 1000));
  push_out(client, kMiB);
  const Latch inside;
  const Child holder([&] { stay_in_a_transaction(store, inside); });
  ASSERT_TRUE(inside.wait());
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(reads_back(client, "spilled", 1000));
}

class DiskReadsInEachMode : public ::testing::TestWithParam<iouring::SpillMode> {};
INSTANTIATE_TEST_SUITE_P(, DiskReadsInEachMode,
                         ::testing::Values(iouring::SpillMode::kAuto, iouring::SpillMode::kDirect,
                                           iouring::SpillMode::kBuffered));

TEST_P(DiskReadsInEachMode, TakeEverySizeAndUseThePageCacheUnlessDirect) {
  const ScratchDirectory probed;
  const bool direct = GetParam() == iouring::SpillMode::kDirect;
  if (const Status can = iouring::probe_direct_io(probed.path()); direct && !can)
    GTEST_SKIP() << can.message();
  for (const bool compress : {false, true}) {
    StoreConfig config = plain_pool(8 * kMiB);
    config.spill.mode = GetParam();
    config.spill.compress = compress;
    const TestStore store(config);
    const Client client = store.attach();
    for (const std::uint64_t size : {0UL, 1UL, 4096UL, 70'000UL, 256 * kKiB, kMiB, 3 * kMiB + 5}) {
      ASSERT_OK(put_block(client, "noise", size, {.replace = true}));
      ASSERT_OK(client.put("text", std::string(size, 'x'), {.replace = true}));
      push_out(client, 8 * kMiB);
      for (const bool promote : {false, true}) {
        EXPECT_TRUE(is_block(client.get("noise", {.promote = promote})->bytes(), "noise", size));
        EXPECT_TRUE(client.get("text", {.promote = promote})->text() == std::string(size, 'x'));
      }
    }
    static int flags = 0;
    iouring::read_call = [](int fd, const iovec* buffers, int count, off_t offset) {
      flags = fcntl(fd, F_GETFL);
      return preadv(fd, buffers, count, offset);
    };
    push_out(client, 8 * kMiB);
    EXPECT_OK(client.get("noise"));
    iouring::read_call = preadv;
    EXPECT_EQ((flags & O_DIRECT) != 0, direct);
  }
}

TEST(DiskReads, OutlastShortCountsAndSignals) {
  const ReadFaults faults;
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Series blocks{"b", 6, kMiB + 1};
  ASSERT_OK(blocks.put(client));
  faults->short_counts = true;
  faults->one_in = 3;
  faults->error = EINTR;
  EXPECT_TRUE(blocks.read_back(client));
  EXPECT_EQ(store.report().disk.read_errors, 0U);
}

// A worker is held up at the start of its read of a spilled block.
class HeldUpReader : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kSize = 3000;

  void SetUp() override {
    ASSERT_OK(neighbours_.put(client_));
    ASSERT_OK(put_block(client_, "wanted", kSize));
    push_out(client_, kMiB);
    ASSERT_TRUE(disk_comes_to_rest(store_));
  }
  Child read(const GetOptions& options = {}) {
    faults_->released = false;
    faults_->stalled = 0;
    faults_->to_stall = 1;
    Child reader([&] {
      EXPECT_TRUE(is_block(store_.attach().get("wanted", options)->bytes(), "wanted", kSize));
    });
    EXPECT_TRUE(eventually([&] { return faults_->stalled == 1; }));
    return reader;
  }
  std::uint32_t file_of_the_block() const {
    const auto segment = map_segment(store_.name());
    return segment->entries[store::find_visible(*segment, store::Name("wanted")).id].disk_file;
  }

  const ReadFaults faults_;
  TestStore store_{kMiB};
  const Client client_ = store_.attach();
  const Series neighbours_{"neighbour", 4000, 200};
};

TEST_F(HeldUpReader, KeepsNobodyElseFromTheBlock) {
  Child reader = read();
  EXPECT_TRUE(reads_back(client_, "wanted", kSize));
  EXPECT_TRUE(fails_with(store_.attach({.timeout = kBrief}).get("wanted", {.shared_only = true}),
                         Code::kTimedOut, {"pid " + std::to_string(reader.pid()), "'wanted'"}));
  faults_->released = true;
  EXPECT_EQ(reader.wait(), 0);
  EXPECT_TRUE(client_.info("wanted")->in_memory);
}

TEST_F(HeldUpReader, IsWaitedForSoThatTheBlockIsReadOnce) {
  Child reader = read();
  Child waiter([&] { EXPECT_OK(store_.attach().get("wanted", {.shared_only = true})); });
  ASSERT_TRUE(workers_wait_for(store_, "disk", 2));  // The reader is one of them.
  faults_->released = true;
  EXPECT_EQ(reader.wait() + waiter.wait(), 0);
  EXPECT_EQ(store_.report().disk.restored_blocks, 1U);
}

TEST_F(HeldUpReader, ThatIsKilledLeavesTheBlockToTheNextWithOrWithoutACoordinator) {
  for (const bool with_coordinator : {true, false}) {
    if (!with_coordinator) store_.kill_coordinator();
    read().kill();
    EXPECT_TRUE(is_block(client_.get("wanted", {.shared_only = true})->bytes(), "wanted", kSize));
    EXPECT_EQ(store_.report().on_heap.in_flight, 0U);
    if (!with_coordinator) store_.start_coordinator();
    push_out(client_, kMiB);
  }
}

TEST_F(HeldUpReader, StillGetsABlockThatIsReplacedMeanwhile) {
  for (const bool promote : {true, false}) {
    Child reader = read({.promote = promote});
    ASSERT_OK(client_.put("wanted", "newer", {.replace = true}));
    faults_->released = true;
    EXPECT_EQ(reader.wait(), 0);
    EXPECT_EQ(client_.get("wanted")->text(), "newer");
    ASSERT_OK(put_block(client_, "wanted", kSize, {.replace = true}));
    push_out(client_, kMiB);
  }
}

class HeldUpReaderOfEitherKind : public HeldUpReader, public ::testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(Promoting, HeldUpReaderOfEitherKind, ::testing::Bool());

TEST_P(HeldUpReaderOfEitherKind, FollowsACopyThatIsRepackedMeanwhile) {
  const std::uint32_t old_file = file_of_the_block();
  Child reader = read({.promote = GetParam()});
  for (int i = 0; i < neighbours_.count; ++i) {
    if (i % 20 != 0) {
      ASSERT_OK(client_.remove(neighbours_[i]));
    }
  }
  ASSERT_TRUE(eventually([&] {
    return std::ranges::none_of(
        spill_files(store_.report().disk.directories[0]),
        [&](const auto& file) { return file.filename() == "spill_" + std::to_string(old_file); });
  }));
  faults_->released = true;
  EXPECT_EQ(reader.wait(), 0);
  EXPECT_EQ(store_.report().disk.read_errors, 0U);
}

TEST(DiskReads, KeepFewFilesOpenAndNoneForLong) {
  const TestStore store(kMiB);
  const Series own_files{"stream", 150, kMiB + 1};
  ASSERT_OK(own_files.put(store.attach(), kOnDisk));
  Child worker([&] {
    const rlimit limit{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Client client = store.attach();
    std::array<std::byte, 1> last{};
    for (int round = 0; round < 3 * own_files.count; ++round) {
      StreamReader reader = client.open_stream(own_files[round % own_files.count]).value();
      ASSERT_OK(reader.seek(kMiB));
      ASSERT_OK(reader.read(last));
      ASSERT_LE(open_spill_files(), 16U);
    }
    EXPECT_EQ(Child([] { EXPECT_EQ(open_spill_files(), 0U); }).wait(), 0);
    EXPECT_TRUE(eventually([] { return open_spill_files() == 0; }));
  });
  EXPECT_EQ(worker.wait(), 0);
}

TEST(DiskReads, NeverTakeAnEarlierFileOfTheSameName) {
  TestStore store(kMiB);
  const Client client = store.attach();
  for (const std::string text : {"first", "other"}) {
    ASSERT_OK(client.put("name", text, kOnDisk));
    for (int i = 0; i < 200; ++i) ASSERT_EQ(client.get("name")->text(), text);
    ASSERT_OK(client.remove("name"));
    ASSERT_TRUE(
        eventually([&] { return spill_files(store.report().disk.directories[0]).empty(); }));
    store.kill_coordinator();
    store.start_coordinator();
  }
}

TEST(Prefetch, ReadsNeighboursTogetherAndLeavesADamagedOneToItsReader) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  if (!store.report().disk.direct) GTEST_SKIP() << "the spill directory refuses direct I/O";
  constexpr std::size_t kBlocks = 3000;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < kBlocks; ++i) {
    if (i == kBlocks / 2) {
      ASSERT_OK(client.put(names.emplace_back("damaged"), std::string(3000, 'd')));
    }
    ASSERT_OK(put_block(client, names.emplace_back(std::to_string(i)), 3000));
  }
  push_out(client, 16 * kMiB);
  const auto segment = map_segment(store.name());
  const store::Location damaged = store::disk_copy_of(
      segment->entries[store::find_visible(*segment, store::Name("damaged")).id]);
  const fs::path path =
      iouring::open_spill_file(store::spill_directories_of(*segment), damaged.file, false)->path;
  std::fstream(path, std::ios::in | std::ios::out)
          .seekp(static_cast<std::streamoff>(damaged.offset) + 1000)
      << "other";

  ASSERT_EQ(client.prefetch(names).value(), names.size());
  ASSERT_TRUE(eventually([&] { return store.report().disk.restored_blocks == kBlocks; }));
  for (std::size_t i = 0; i < kBlocks; ++i)
    ASSERT_TRUE(reads_back(client, std::to_string(i), 3000));
  EXPECT_EQ(store.report().disk.restored_blocks, kBlocks);
  EXPECT_EQ(client.get("damaged").code(), Code::kCorrupt);
}

class RenamableDirectory {
 public:
  StoreConfig config() const {
    StoreConfig persistent = plain_pool(kMiB);
    persistent.persist = path("before");
    return persistent;
  }
  void rename() const { fs::rename(path("before"), path("after")); }
  void rename_back() const { fs::rename(path("after"), path("before")); }

 private:
  fs::path path(const char* name) const { return fs::path(parent_.path()) / name; }

  const ScratchDirectory parent_;
};

TEST(DiskReads, GoOnAfterTheStoresDirectoryIsRenamed) {
  const RenamableDirectory data_directory;
  const TestStore store(data_directory.config());
  const Client client = store.attach();
  const Series blocks{"b", 8, kMiB};
  ASSERT_OK(blocks.put(client));
  data_directory.rename();
  EXPECT_TRUE(blocks.read_back(client));
  data_directory.rename_back();
}

// The thread that would wait for the answer is the one that gives it.
TEST(Prefetch, NeverAsksTheCoordinatorsOwnSocketForAFile) {
  const RenamableDirectory data_directory;
  const TestStore store(data_directory.config());
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "spilled", 1000));
  push_out(client, kMiB);
  const auto segment = map_segment(store.name());
  const store::Id id = store::find_visible(*segment, store::Name("spilled")).id;
  data_directory.rename();
  for (const bool has_socket : {false, true}) {
    ASSERT_EQ(client.prefetch(Words{"spilled"}).value(), 1U);
    ASSERT_TRUE(eventually([&] { return segment->entries[id].place() == store::Place::kNone; }));
    EXPECT_EQ(fs::exists(socket_of(store)), has_socket);
    EXPECT_OK(client.get("spilled", {.promote = false}));
  }
  // It would be answered now, if it asked.
  const std::uint32_t file = segment->entries[id].disk_file;
  EXPECT_EQ(store::open_file(*segment, file, false, {Timeout::zero()}).code(), Code::kTimedOut);
  data_directory.rename_back();
}

TEST(AWorkerWithoutTheVolume, ReadsAndWritesEverything) {
  const ScratchDirectory volume;
  StoreConfig config = plain_pool(2 * kMiB);
  config.spill_directories = {volume.path()};
  std::optional<TestStore> store(std::in_place, config);
  const fs::path socket = socket_of(*store);
  const Series blocks{"b", 8, kMiB};
  ASSERT_OK(blocks.put(store->attach()));
  ASSERT_TRUE(blocks.read_back(store->attach()));
  EXPECT_FALSE(fs::exists(socket));
  const auto in_a_container = [&](const std::function<void()>& body) {
    with_private_mounts([&] {
      mount_tmpfs(volume.path(), kMiB);
      ASSERT_EQ(unshare(CLONE_NEWNET), 0);
      body();
    });
  };
  in_a_container([&] {
    const Client client = store->attach();
    EXPECT_TRUE(blocks.read_back(client));
    ASSERT_OK(put_block(client, "large", 5 * kMiB));
    EXPECT_TRUE(reads_back(client, "large", 5 * kMiB));
  });
  if (IsSkipped()) return;
  EXPECT_EQ(fs::status(socket).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  store->kill_coordinator();
  in_a_container([&] {
    EXPECT_TRUE(fails_with(store->attach({.timeout = kBrief}).get("large"), Code::kTimedOut,
                           {"coordinator, which is down", volume.path()}));
  });
  store->start_coordinator();
  in_a_container([&] { EXPECT_TRUE(reads_back(store->attach(), "large", 5 * kMiB)); });
  store.reset();
  EXPECT_FALSE(fs::exists(socket));
}

TEST(AWorkerWithoutTheVolume, IsNotMisledByAnotherStoreAtItsPath) {
  const ScratchDirectory ours;
  const ScratchDirectory theirs;
  const auto kept_in = [](const ScratchDirectory& directory) {
    StoreConfig config = plain_pool(kMiB);
    config.persist = directory.path();
    return config;
  };
  const TestStore store(kept_in(ours));
  const TestStore other(kept_in(theirs));
  ASSERT_OK(store.attach().put("name", "right", kOnDisk));
  ASSERT_OK(other.attach().put("name", "wrong", kOnDisk));
  with_private_mounts([&] {
    ASSERT_EQ(mount(theirs.path().c_str(), ours.path().c_str(), nullptr, MS_BIND, nullptr), 0);
    EXPECT_EQ(store.attach().get("name")->text(), "right");
  });
}

}  // namespace
}  // namespace spillway::testing
