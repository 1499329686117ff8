#include "shm/store/disk/staging.hpp"

#include <sys/mman.h>

#include <csignal>
#include <thread>

#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

constexpr std::uint64_t kFilledPool = kMiB;
constexpr std::uint64_t kSeveralFrames = 6 * kMiB;
constexpr PutOptions kInFullGroup{.group = "full"};

void fill_the_pool(const Client& client) {
  put_block(client, "filler", kFilledPool, kInFullGroup).throw_if_error();
}

bool staging_empties(const TestStore& store) {
  const auto segment = map_segment(store.name());
  return eventually([&] {
    return segment->extents[segment::kStagingTopRow].links.by_address.previous ==
           segment::kStagingBottomRow;
  });
}

std::uint32_t staging_rows(const TestStore& store) {
  return map_segment(store.name())->rows(segment::Table::kStaging);
}

// A worker that stops while it copies its first frame, at a page that it cannot yet read.
Child stopped_in_a_frame(const TestStore& store, const std::string& name) {
  static std::span<std::byte> source;
  const Latch stopping;
  static const Latch* latch = nullptr;
  latch = &stopping;
  Child worker([&] {
    void* pages =
        mmap(nullptr, kSeveralFrames, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    source = {static_cast<std::byte*>(pages), kSeveralFrames};
    fill_pattern(source, seed_of(name));
    ASSERT_EQ(mprotect(pages, source.size(), PROT_NONE), 0);
    (void)signal(SIGSEGV, [](int) {
      latch->post();
      (void)raise(SIGSTOP);
      mprotect(source.data(), source.size(), PROT_READ);
    });
    EXPECT_OK(store.attach().put(name, source, kOnDisk));
  });
  EXPECT_TRUE(stopping.wait());
  EXPECT_TRUE(eventually([&] {
    return std::ranges::any_of(store.report().workers, [&](const WorkerReport& report) {
      return report.pid == worker.pid() && report.stopped;
    });
  }));
  return worker;
}

void continue_writers(std::vector<Child>& stopped) {
  for (const Child& worker : stopped) kill(worker.pid(), SIGCONT);
  for (Child& worker : stopped) EXPECT_EQ(worker.wait(), 0);
}

using Staging = BothBackends;
INSTANTIATE_TEST_SUITE_P(, Staging, BothBackends::all(), BothBackends::label);

TEST_P(Staging, SmallBlocksOfAGroupThatFillsThePoolAreWrittenInLargeBatches) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  fill_the_pool(client);
  const Series blocks{"b", 10'000, 128};
  ASSERT_OK(blocks.put(client, kInFullGroup));
  EXPECT_EQ(store.report().workers.at(0).waits, 0U);
  ASSERT_TRUE(disk_comes_to_rest(store));

  const DiskReport disk = store.report().disk;
  EXPECT_GE(disk.spilled_blocks, 10'000U);
  EXPECT_GE(disk.spilled_blocks, 32 * disk.write_submissions);
  EXPECT_TRUE(staging_empties(store));
  EXPECT_TRUE(blocks.read_back(client));
}

TEST_P(Staging, EveryWayToWriteABlockOfOneFrameGoesOnWithoutTheCoordinator) {
  TestStore store(config(kFilledPool));
  const Client client = store.attach();
  fill_the_pool(client);
  store.kill_coordinator();

  ASSERT_OK(put_block(client, "small", 100, kInFullGroup));
  ASSERT_OK(put_block(client, "frame", kMiB, kInFullGroup));
  ASSERT_OK(put_block(client, "owned", 200, {.group = "full", .owned = true}));
  const std::vector<std::byte> bytes = pattern(300, 1);
  for (const Status& put :
       client.put_many(std::array<NamedBytes, 2>{{{"one", bytes}, {"two", bytes}}}, kInFullGroup))
    ASSERT_OK(put);
  Writer writer = client.create("created", 400, kInFullGroup).value();
  fill_pattern(writer.bytes(), seed_of("created"));
  ASSERT_OK(writer.seal());
  StreamWriter stream = client.create_stream("streamed", kInFullGroup).value();
  ASSERT_OK(stream.write(pattern(500, seed_of("streamed"))));
  EXPECT_TRUE(is_block(stream.seal_to_view()->bytes(), "streamed", 500));

  const auto expect_all = [&] {
    for (const auto& [name, size] :
         std::initializer_list<std::pair<const char*, std::uint64_t>>{{"small", 100},
                                                                      {"frame", kMiB},
                                                                      {"owned", 200},
                                                                      {"created", 400},
                                                                      {"streamed", 500}}) {
      EXPECT_TRUE(reads_back(client, name, size));
      EXPECT_TRUE(client.info(name)->on_disk && !client.info(name)->in_memory) << name;
    }
    for (const Result<View>& view : client.get_many(Words{"one", "two"}))
      EXPECT_TRUE(is_pattern(view->bytes(), 1));
    EXPECT_EQ(store.report().on_heap.storage_used, kFilledPool);
    EXPECT_GE(store.report().groups.at(0).disk_bytes, kMiB + 1800);
  };
  expect_all();
  EXPECT_TRUE(store.check());
  store.start_coordinator();
  ASSERT_TRUE(staging_empties(store));
  expect_all();
}

TEST_P(Staging, ItsBlocksAreReplacedRemovedExpiredAndHeldAsAnyOthers) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  fill_the_pool(client);
  faults_->stall_writes = true;
  for (const char* name : {"replaced", "removed", "held"})
    ASSERT_OK(put_block(client, name, 100, kInFullGroup));
  ASSERT_OK(put_block(client, "expired", 100, {.group = "full", .ttl = Timeout(1)}));
  ASSERT_OK(put_block(store.attach(), "owned", 100, {.group = "full", .owned = true}));
  ASSERT_TRUE(eventually([&] { return faults_->held > 0; }));

  EXPECT_EQ(put_block(client, "replaced", 200, kInFullGroup).code(), Code::kAlreadyExists);
  ASSERT_OK(put_block(client, "replaced", 200, {.group = "full", .replace = true}));
  const View view = client.get("removed").value();
  ASSERT_OK(client.remove("removed"));
  {
    StreamReader reader = client.open_stream("held").value();
    ASSERT_OK(client.remove("held"));
    ASSERT_OK((Series{"later", 10, 100}.put(client, kInFullGroup)));
    faults_->stall_writes = false;
    ASSERT_TRUE(disk_comes_to_rest(store));
    std::vector<std::byte> bytes(100);
    ASSERT_EQ(reader.read(bytes).value(), 100U);
    EXPECT_TRUE(is_block(bytes, "held", 100));
  }
  EXPECT_TRUE(staging_empties(store));
  EXPECT_TRUE(is_block(view.bytes(), "removed", 100));
  EXPECT_TRUE(reads_back(client, "replaced", 200));
  EXPECT_TRUE(eventually([&] { return !client.contains("expired") && !client.contains("owned"); }));
}

TEST_P(Staging, ABlockIsPromotedAsSoonAsItsPoolHasRoom) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  fill_the_pool(client);
  ASSERT_OK(put_block(client, "a", 100, kInFullGroup));
  ASSERT_OK(client.remove("filler"));
  EXPECT_TRUE(is_block(client.get("a", {.shared_only = true})->bytes(), "a", 100));
  EXPECT_TRUE(client.info("a")->in_memory && client.info("a")->on_disk);
}

TEST_P(Staging, AGetWithNoTimeoutDoesNotWaitForAHungDisk) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach({.timeout = kForever});
  fill_the_pool(client);
  faults_->stall_writes = true;
  const Series blocks{"b", 100, 100};
  ASSERT_OK(blocks.put(client, kInFullGroup));
  ASSERT_OK(client.remove("filler"));
  EXPECT_TRUE(blocks.read_back(client));
  faults_->stall_writes = false;
}

TEST_P(Staging, MoreWritersThanItHasFramesDoNotMakeItGrow) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  faults_->stall_writes = true;
  constexpr std::uint64_t kWriters = segment::kFirstBlockRow - segment::kFirstFrameRow + 4;
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (std::uint64_t i = 0; i < kWriters; ++i)
    writers.emplace_back([&, i] { EXPECT_OK(put_block(client, std::to_string(i), 100, kOnDisk)); });
  EXPECT_TRUE(eventually([&] { return store.report().workers.at(0).waits >= kWriters; }));
  faults_->stall_writes = false;
  writers.clear();
  EXPECT_EQ(staging_rows(store), 4U);
}

TEST_P(Staging, AFullOneMakesPutsWaitForTheDiskAndDoesNotGrow) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach({.timeout = kBrief});
  fill_the_pool(client);
  faults_->stall_writes = true;
  const Series blocks{"b", 4, kMiB};
  ASSERT_OK(blocks.put(client, kInFullGroup));
  EXPECT_TRUE(fails_with(put_block(client, "next", 100, kInFullGroup), Code::kTimedOut,
                         {"the disk to write block 'next'"}));
  EXPECT_EQ(staging_rows(store), 4U);
  faults_->stall_writes = false;
  EXPECT_OK(put_block(store.attach(), "next", 100, kInFullGroup));
  EXPECT_TRUE(blocks.read_back(client));
}

TEST_P(Staging, OnceItsWritesFailPutsFailNothingIsLostAndTheNextPutTriesAgain) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  fill_the_pool(client);
  faults_->stall_writes = true;
  const Series accepted{"b", 600, 1000};
  ASSERT_OK(accepted.put(client, kInFullGroup));
  faults_->write_error = ENOSPC;
  faults_->stall_writes = false;
  ASSERT_TRUE(disk_comes_to_rest(store));

  for (const std::uint64_t size : {std::uint64_t{100}, kMiB}) {
    EXPECT_TRUE(fails_with(put_block(client, "refused", size, kInFullGroup), Code::kNoSpace,
                           {spill_.path()}));
  }
  EXPECT_FALSE(client.contains("refused"));
  EXPECT_TRUE(accepted.read_back(client));

  faults_->write_error = 0;
  EXPECT_OK(put_block(client, "next", 100, kInFullGroup));
  EXPECT_TRUE(staging_empties(store));
  EXPECT_TRUE(accepted.read_back(client));
}

TEST_P(Staging, ABlockThatTheDiskCannotTakeDoesNotKeepSmallerOnesFromIt) {
  StoreConfig limited = config(kFilledPool);
  limited.spill.limit = kMiB / 2;
  const TestStore store(limited);
  const Client client = store.attach();
  fill_the_pool(client);
  ASSERT_OK(put_block(client, "too large", kMiB, kInFullGroup));
  ASSERT_TRUE(disk_comes_to_rest(store));
  EXPECT_OK(put_block(client, "small", 100, kInFullGroup));
  EXPECT_TRUE(reads_back(client, "small", 100));
  EXPECT_TRUE(reads_back(client, "too large", kMiB));
}

TEST_P(Staging, AFlushSavesItsBlocks) {
  StoreConfig persistent = config(kFilledPool);
  persistent.spill_directories.clear();
  persistent.persist = spill_.path();
  TestStore store(persistent);
  const Series blocks{"b", 300, 1000};
  {
    const Client client = store.attach();
    fill_the_pool(client);
    ASSERT_OK(blocks.put(client, kInFullGroup));
    ASSERT_OK(client.flush());
  }
  store.lose_memory();
  store.start_coordinator();
  EXPECT_TRUE(blocks.read_back(store.attach()));
}

TEST_P(Staging, TheLastRowOfTheDirectoryIsEnoughForAStream) {
  StoreConfig small = config(kFilledPool);
  small.max_blocks = 1;
  const TestStore store(small);
  ASSERT_OK(put_block(store.attach(), "large", kSeveralFrames, kOnDisk));
  EXPECT_TRUE(reads_back(store.attach(), "large", kSeveralFrames));
}

TEST_P(Staging, StoppedWritersKeepNobodyFromTheDisk) {
  const TestStore store(config(kFilledPool));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "first", kSeveralFrames, kOnDisk));
  EXPECT_EQ(staging_rows(store), 4U);

  const Series written{"written", 9, kSeveralFrames};
  std::vector<Child> stopped;
  stopped.reserve(written.count);
  for (int i = 0; i < written.count; ++i) stopped.push_back(stopped_in_a_frame(store, written[i]));
  EXPECT_OK(put_block(client, "more", kSeveralFrames, kOnDisk));
  EXPECT_EQ(staging_rows(store), 12U);
  continue_writers(stopped);
  EXPECT_TRUE(written.read_back(client));
}

TEST_P(Staging, InAFullDevShmATimeoutNamesTheStoppedWritersThatHaveItAll) {
  with_private_mounts([&] {
    mount_tmpfs("/dev/shm", 24 * kMiB);
    const TestStore store(config(kFilledPool));
    const Client client = store.attach({.timeout = kBrief});
    const std::string filler = fill_volume("/dev/shm");
    fs::resize_file(filler, fs::file_size(filler) - 512 * kKiB);  // For the workers' pins.

    std::vector<Child> stopped;
    stopped.reserve(4);
    Words named{"/dev/shm"};
    for (int i = 0; i < 4; ++i) {
      EXPECT_OK(put_block(store.attach(), "beside" + std::to_string(i), kSeveralFrames, kOnDisk));
      stopped.push_back(stopped_in_a_frame(store, "written" + std::to_string(i)));
      named.push_back("pid " + std::to_string(stopped.back().pid()));
    }
    EXPECT_TRUE(fails_with(put_block(client, "more", 100, kOnDisk), Code::kTimedOut, named));
    fs::remove(filler);
    EXPECT_OK(put_block(store.attach(), "more", 100, kOnDisk));
    continue_writers(stopped);
  });
}

TEST_P(Staging, ACallWhoseRequestHangsTimesOutWhileOthersFinish) {
  const TestStore store(config(kMiB));
  const Client other = store.attach();
  ASSERT_OK(put_block(other, "spilled", kMiB));
  ASSERT_OK(put_block(other, "on disk", kMiB, kOnDisk));
  ASSERT_OK(other.create("pressure", kMiB, kInMemory));
  faults_->smallest_stalled = kMiB / 2;
  faults_->stall_writes = true;

  const Client client = store.attach({.timeout = 2 * kBrief});
  const auto times_out = [&](const std::string& what, const std::function<Status()>& call) {
    const std::uint64_t held = faults_->held;
    const std::jthread traffic([&](const std::stop_token& stop) {
      EXPECT_TRUE(eventually([&] { return faults_->held > held; }));
      EXPECT_TRUE(eventually([&] {
        EXPECT_OK(put_block(other, "small", 100, {.level = Level::kDiskOnly, .replace = true}));
        EXPECT_TRUE(reads_back(other, "small", 100));
        return stop.stop_requested();
      }));
    });
    EXPECT_TRUE(fails_with(call(), Code::kTimedOut, {"the disk to " + what}));
  };
  times_out("write block 'new'", [&] { return put_block(client, "new", kMiB, kOnDisk); });
  EXPECT_TRUE(reads_back(other, "spilled", kMiB));
  ASSERT_TRUE(eventually([&] { return faults_->held == 1; }));
  times_out("write block 'victim'", [&] {
    EXPECT_OK(put_block(client, "victim", kMiB));
    return put_block(client, "next", kMiB);
  });
  faults_->stall_writes = false;
}

TEST(Doorbell, LeftUnarmedByAStoppedWorkerIsStillHeard) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const auto mapped = map_segment(store.name());
  std::this_thread::sleep_for(std::chrono::seconds(1));  // Until it no longer looks for the dead.
  // All that a worker does to the bell before its system call.
  auto& bell = reinterpret_cast<std::atomic<std::uint32_t>&>(mapped->preamble.doorbell);
  ASSERT_EQ(bell++ % 2, 1U);
  EXPECT_OK(put_block(client, "spilled", 100, kOnDisk));
}

}  // namespace
}  // namespace spillway::testing
