#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/support/fixture.hpp"
#include "tests/support/read_faults.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// Packed together, aligned, of several frames, and larger than a pool of 4 MiB.
std::vector<Series> every_kind_of_block(const std::string& prefix = "") {
  return {{prefix + "tiny", 100, 1001},
          {prefix + "aligned", 12, 300 * kKiB},
          {prefix + "frames", 3, 2 * kMiB + 1},
          {prefix + "oversized", 1, 5 * kMiB + 7}};
}

void expect_round_trips(const Client& client, const std::string& prefix = "") {
  for (const Series& series : every_kind_of_block(prefix)) ASSERT_OK(series.put(client));
  for (const Series& series : every_kind_of_block(prefix)) EXPECT_TRUE(series.read_back(client));
}

using DiskFaults = BothBackends;
INSTANTIATE_TEST_SUITE_P(, DiskFaults, BothBackends::all(), BothBackends::label);

TEST_P(DiskFaults, ShortTransfersInterruptionsAndReorderingNeverReachAWorker) {
  faults_->short_percent = faults_->reorder_percent = 30;
  faults_->eintr_percent = faults_->eagain_percent = 10;
  for (const bool compress : {false, true, false, true}) {
    StoreConfig settings = config(4 * kMiB);
    settings.spill.compress = compress;
    const TestStore store(settings);
    expect_round_trips(store.attach());
    EXPECT_EQ(store.report().disk.write_errors + store.report().disk.read_errors, 0U);
  }
  EXPECT_GT(faults_->injected, 100U);
}

TEST_P(DiskFaults, AFailedSpillLeavesItsVictimsResidentAndARetryWorks) {
  for (const auto& [error, code] : {std::pair(EIO, Code::kIo), {ENOSPC, Code::kNoSpace}}) {
    faults_->write_error_after = 4096;
    faults_->write_error = error;
    const TestStore store(config(4 * kMiB));
    const Client client = store.attach();
    const Series victims{"victim", 4, kMiB};
    ASSERT_OK(victims.put(client));

    const Words cause{std::generic_category().message(error), spill_.path()};
    EXPECT_TRUE(fails_with(put_block(client, "next", 2 * kMiB), code, cause));
    EXPECT_TRUE(fails_with(put_block(client, "next", 100, kOnDisk), code, cause));
    EXPECT_TRUE(fails_with(put_block(client, "next", 5 * kMiB), code, cause));
    EXPECT_TRUE(fails_with(client.start_task()->allocate(kMiB), code, cause));
    EXPECT_EQ(store.report().on_heap.storage_used, 4 * kMiB);
    const DiskReport disk = store.report().disk;
    EXPECT_TRUE(says(error == EIO ? disk.last_error : disk.last_full, cause));
    EXPECT_EQ(disk.write_errors != 0, error == EIO);
    EXPECT_TRUE(victims.read_back(client));

    faults_->write_error = 0;
    EXPECT_OK(put_block(client, "next", 4 * kMiB));
    EXPECT_TRUE(victims.read_back(client));
  }
}

// Leaves the pool full, and the disk working again, but the failure of a spill yet to be reported.
void recover_with_a_failure_under_way(const TestStore& store, const SharedFaults& faults) {
  faults->write_error = EIO;
  faults->withhold_errors = true;
  const std::uint64_t injected = faults->injected;
  ASSERT_OK(put_block(store.attach(), "victim", kMiB));
  ASSERT_TRUE(
      fails_with(put_block(store.attach({.timeout = kBrief}), "impatient", kMiB), Code::kTimedOut));
  ASSERT_TRUE(eventually([&] { return faults->injected > injected; }));
  faults->write_error = 0;
}

TEST_P(DiskFaults, ASpillThatFailedBeforeTheDiskRecoveredFailsNoLaterRequestForMemory) {
  const std::vector<std::function<Status(const Client&)>> calls{
      [](const Client& own) { return put_block(own, "next", kMiB); },
      [](const Client& own) { return own.start_task()->allocate(kMiB).status(); }};
  for (const auto& call : calls) {
    const TestStore store(config(kMiB));
    ASSERT_NO_FATAL_FAILURE(recover_with_a_failure_under_way(store, faults_));
    Child caller([&] { EXPECT_OK(call(store.attach())); });
    ASSERT_TRUE(workers_wait_for(store, "disk"));
    faults_->withhold_errors = false;
    EXPECT_EQ(caller.wait(), 0);
    EXPECT_EQ(store.report().disk.write_errors, 1U);
    EXPECT_TRUE(reads_back(store.attach(), "victim", kMiB));
  }
}

TEST_P(DiskFaults, ASpillThatFailedBeforeTheDiskRecoveredFailsNoLaterFlush) {
  StoreConfig lasting = config(kMiB);
  lasting.persist = spill_.path() + "/home";
  lasting.spill_directories.clear();
  const TestStore store(lasting);
  ASSERT_NO_FATAL_FAILURE(recover_with_a_failure_under_way(store, faults_));
  int looks = 0;  // By the second, the save is waiting for that spill.
  EXPECT_OK(store.attach().flush([&](double) { faults_->withhold_errors = ++looks < 2; }));
  EXPECT_EQ(store.report().disk.write_errors, 1U);
}

TEST_P(DiskFaults, AFailedReadIsAnErrorThatLosesNothing) {
  const TestStore store(config(4 * kMiB));
  const Client client = store.attach();
  const Series blocks{"b", 8, kMiB};
  ASSERT_OK(blocks.put(client));
  StreamReader reader = client.open_stream(blocks[1]).value();
  std::vector<std::byte> buffer(kMiB);

  const ReadFaults reads;
  reads->error = EIO;
  EXPECT_TRUE(fails_with(client.get(blocks[0]), Code::kIo, {blocks[0], spill_.path()}));
  EXPECT_TRUE(fails_with(reader.read(buffer), Code::kIo));
  EXPECT_EQ(store.report().on_heap.in_flight, 0U);

  reads->error = 0;
  EXPECT_OK(reader.read(buffer));
  EXPECT_TRUE(is_block(buffer, blocks[1], kMiB));
  EXPECT_TRUE(blocks.read_back(client));
}

TEST_P(DiskFaults, UnderRandomErrorsWorkersLoseNoAcceptedBlockAndNothingLeaks) {
  const TestStore store(config(4 * kMiB));
  faults_->error_percent = faults_->short_percent = faults_->reorder_percent = 20;
  const ReadFaults reads;
  reads->one_in = 5;
  reads->error = faults_->write_error = EIO;
  const auto work = [&](const std::string& prefix) {
    const Client client = store.attach();
    for (const Series& series : every_kind_of_block(prefix)) {
      for (int i = 0; i < series.count; ++i) {
        const Status stored = put_block(client, series[i], series.size);
        EXPECT_TRUE(stored || fails_with(stored, Code::kIo)) << stored.message();
        const Result<View> view = client.get(series[i / 2]);
        EXPECT_TRUE(
            view ? is_block(view->bytes(), series[i / 2], series.size)
                 : fails_with(view, client.contains(series[i / 2]) ? Code::kIo : Code::kNotFound));
      }
    }
  };
  Child other([&] { work("other "); });
  work("own ");
  EXPECT_EQ(other.wait(), 0);

  reads->error = faults_->write_error = 0;
  const Client client = store.attach();
  const StoreReport report = store.report();
  EXPECT_GT(report.disk.write_errors, 0U);
  EXPECT_EQ(report.blocks, report.counters.puts);
  const std::vector<BlockInfo> blocks = client.list().value();
  for (const BlockInfo& block : blocks) {
    EXPECT_TRUE(reads_back(client, block.name, block.size));
    EXPECT_OK(client.remove(block.name));
  }
  EXPECT_TRUE(eventually([&] { return disk_use(spill_.path()) == 0; }));
}

TEST_P(DiskFaults, OfSeveralDirectoriesAllAreUsedAndAFailingOneIsSetAside) {
  const ScratchDirectory failing;
  StoreConfig settings = config(4 * kMiB);
  settings.spill_directories.push_back(failing.path());
  const TestStore store(settings);
  const Client client = store.attach();
  expect_round_trips(client);
  EXPECT_GT(disk_use(spill_.path()), kMiB);
  EXPECT_GT(disk_use(failing.path()), kMiB);

  faults_->confine_errors_to(failing.path());
  faults_->write_error = EIO;
  expect_round_trips(client, "later ");
  EXPECT_EQ(store.report().disk.failed_directories, 1U);
  for (const Series& series : every_kind_of_block()) EXPECT_TRUE(series.read_back(client));
}

TEST_P(DiskFaults, APutStraightToAFailingDirectoryStartsAgainInAnother) {
  const ScratchDirectory failing;
  StoreConfig settings = config(kMiB);
  settings.spill_directories.push_back(failing.path());
  faults_->confine_errors_to(failing.path());
  faults_->write_error = EIO;
  const TestStore store(settings);
  const Series oversized{"oversized", 4, 2 * kMiB + 1};
  ASSERT_OK(oversized.put(store.attach()));
  EXPECT_TRUE(oversized.read_back(store.attach()));
  EXPECT_GT(faults_->injected, 0U);
}

TEST_P(DiskFaults, AStoreIsAdoptedThoughOneOfItsDirectoriesHasBecomeUnusable) {
  const ScratchDirectory mounts;
  const std::string lost = mounts.path() + "/disk";
  StoreConfig settings = config(4 * kMiB);
  settings.spill_directories.push_back(lost);
  TestStore store(settings);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "resident", kMiB));
  store.kill_coordinator();
  fs::remove_all(lost);
  std::ofstream(lost) << "not even root can make a directory here";

  store.start_coordinator();
  expect_round_trips(client);
  EXPECT_TRUE(reads_back(client, "resident", kMiB));
  EXPECT_EQ(store.report().disk.failed_directories, 1U);
}

TEST(FailingDisk, AStoreIsAdoptedThoughOneOfItsDisksHasTurnedReadOnly) {
  const ScratchDirectory working;
  const ScratchDirectory failing;
  with_private_mounts([&] {
    mount_tmpfs(failing.path(), 16 * kMiB);
    StoreConfig settings = plain_pool(4 * kMiB);
    settings.spill.backend = iouring::Backend::kThreads;  // A dead ring keeps files open a while.
    settings.spill_directories = {working.path(), failing.path()};
    TestStore store(settings);
    store.kill_coordinator();
    ASSERT_EQ(mount(nullptr, failing.path().c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);

    store.start_coordinator();
    expect_round_trips(store.attach());
    EXPECT_EQ(store.report().disk.failed_directories, 1U);
    EXPECT_EQ(mount(nullptr, failing.path().c_str(), nullptr, MS_REMOUNT, nullptr), 0);
  });
}

TEST_P(DiskFaults, NoUseOfResidentBlocksWaitsForASpillThatIsHeldUp) {
  faults_->stall_writes = true;
  const TestStore store(config(8 * kMiB));
  const Client client = store.attach();
  const Series resident{"resident", 7, kMiB};
  ASSERT_OK(resident.put(client));
  Child spiller([&] { EXPECT_OK(put_block(store.attach(), "next", 4 * kMiB)); });
  ASSERT_TRUE(workers_wait_for(store, "disk"));
  ASSERT_TRUE(eventually([&] { return faults_->held > 0; }));

  EXPECT_TRUE(resident.read_back(client));  // Those being written too.
  EXPECT_OK(client.put("small", "fits without eviction"));
  EXPECT_EQ(store.report().workers[0].waits, 0U);
  EXPECT_TRUE(fails_with(put_block(store.attach({.timeout = kBrief}), "impatient", 2 * kMiB),
                         Code::kTimedOut, {"disk"}));

  faults_->stall_writes = false;
  EXPECT_EQ(spiller.wait(), 0);
}

TEST_P(DiskFaults, ASlowSpillThatMakesProgressOutlastsTheTimeout) {
  faults_->stall_writes = true;
  const TestStore store(config(16 * kMiB));
  ASSERT_OK(put_block(store.attach(), "victim", 16 * kMiB));
  faults_->bytes_per_second = 10 * kMiB;
  faults_->stall_writes = false;
  EXPECT_OK(put_block(store.attach({.timeout = std::chrono::seconds(1)}), "next", kMiB));
}

std::size_t count_lines(const std::string& text) { return std::ranges::count(text, '\n'); }

TEST(Container, WithoutIoUringSpillWorksWithOneWarningAndStatusNamesTheBackEnd) {
  if (!is_permitted([] { return refuse_system_call(SYS_io_uring_setup, EPERM); })) {
    GTEST_SKIP() << "needs seccomp";
  }
  for (const int error : {EPERM, ENOSYS}) {
    const Served served({"--memory", "4m", "--log-level", "warn", "--spill-mode", "buffered"},
                        {.prepare = [error] { refuse_system_call(SYS_io_uring_setup, error); }});
    expect_round_trips(served.attach());
    EXPECT_THAT(served.server.err(), HasSubstr("io_uring"));
    EXPECT_EQ(count_lines(served.server.err()), 1U) << served.server.err();
    EXPECT_THAT(served.run({"status"}).out, HasSubstr("threads"));
  }
}

TEST(Container, SpillWorksUnderASmallLimitOnLockedMemory) {
  constexpr uid_t kUnprivileged = 61'000;  // The limit does not bind root.
  Child limited([] {
    if (geteuid() == 0) (void)become_user(kUnprivileged);
    const rlimit small{64 * kKiB, 64 * kKiB};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &small), 0);
    const TestStore store(4 * kMiB);
    expect_round_trips(store.attach());
    EXPECT_GT(store.report().disk.restored_blocks, 0U);
  });
  EXPECT_EQ(limited.wait(), 0);
}

TEST(Container, WithoutInotifyDeadWorkersAreStillReaped) {
  if (!is_permitted([] { return refuse_system_call(SYS_inotify_init1, EMFILE); })) {
    GTEST_SKIP() << "needs seccomp";
  }
  TestStore store(4 * kMiB);
  store.start_coordinator([] { refuse_system_call(SYS_inotify_init1, EMFILE); });
  worker_holding(store, [](const Client& own) { return own.create("a", kMiB).value(); }).kill();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.storage_used == 0; }));
}

}  // namespace
}  // namespace spillway::testing
