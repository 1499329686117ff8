#include <sys/mman.h>

#include <csignal>
#include <sstream>

#include "shm/coordinator/admin/admin.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/read_faults.hpp"

namespace spillway::testing {
namespace {

TEST(CoordinatorDown, WorkersAttachAndUseMemoryAndOtherCallsSayThatItIsDown) {
  TestStore store(4 * kMiB);
  const Series blocks{"b", 6, kMiB};
  ASSERT_OK(blocks.put(store.attach()));
  ASSERT_OK(store.attach().remove(blocks[5]));
  store.kill_coordinator();

  const Client client = store.attach({.timeout = kBrief});
  EXPECT_FALSE(client.report()->coordinator_alive);
  EXPECT_TRUE(reads_back(client, blocks[4], kMiB));
  EXPECT_OK(put_block(client, "meanwhile", 1000));
  EXPECT_OK(client.start_task()->allocate(1000));
  const Words down{"coordinator", "down", "spillway serve --store " + store.name()};
  EXPECT_TRUE(fails_with(put_block(client, "evictor", 4 * kMiB), Code::kTimedOut, down));
  EXPECT_TRUE(fails_with(put_block(client, "on disk", 3 * kMiB, kOnDisk), Code::kTimedOut, down));
  EXPECT_TRUE(reads_back(client, blocks[0], kMiB));
  EXPECT_TRUE(store.check());

  store.start_coordinator();
  const Client patient = store.attach();
  EXPECT_TRUE((Series{"b", 5, kMiB}.read_back(patient)));
  EXPECT_TRUE(reads_back(patient, "meanwhile", 1000));
  EXPECT_OK(put_block(patient, "on disk", 3 * kMiB, kOnDisk));
  EXPECT_EQ(store.report().counters.coordinator_starts, 2U);
}

TEST(CoordinatorDown, ItsSuccessorReapsThoseWhoDiedAndDeletesWhatWasRemovedMeanwhile) {
  TestStore store(4 * kMiB);
  const std::string directory = store.report().disk.directories[0];
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "removed", 2 * kMiB, kOnDisk));
  const auto writing = [&](const char* name) {
    return worker_holding(store,
                          [name](const Client& own) { return own.create(name, kMiB).value(); });
  };
  const Child survivor = writing("survivor's");
  Child victim = writing("victim's");
  store.kill_coordinator();
  victim.kill();
  ASSERT_OK(client.remove("removed"));
  EXPECT_EQ(store.report().on_heap.storage_used, 2 * kMiB);

  store.start_coordinator();
  EXPECT_TRUE(eventually([&] { return store.report().workers.size() == 2; }));
  EXPECT_EQ(store.report().on_heap.storage_used, kMiB);
  EXPECT_TRUE(eventually([&] { return spill_files(directory).empty(); }));
}

TEST(CoordinatorDown, StopRemovesTheFilesAndEndsTheWaitsOfWorkers) {
  TestStore store(4 * kMiB);
  store.skip_final_check();
  const std::string directory = store.report().disk.directories[0];
  ASSERT_OK(put_block(store.attach(), "on disk", kMiB, kOnDisk));
  store.kill_coordinator();
  const auto waiting_in = [&](const std::function<Status(const Client&)>& call) {
    return Child([&] {
      EXPECT_TRUE(
          fails_with(call(store.attach({.timeout = kForever})), Code::kNoStore, {"stopped"}));
    });
  };
  Child writer = waiting_in([](const Client& own) { return own.put("more", "x", kOnDisk); });
  Child waiter = waiting_in(
      [](const Client& own) { return own.get("never put", {.wait = kForever}).status(); });
  ASSERT_TRUE(workers_wait_for(store, "disk") && workers_wait_for(store, "block"));

  ASSERT_OK(coordinator::stop_store(store.name()));
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_FALSE(fs::exists(directory));
  EXPECT_FALSE(fs::exists(segment_path(store.name())));
}

TEST(CoordinatorDown, OneThatIsOnlyStoppedIsNamedAndNotReplaced) {
  const TestStore store(4 * kMiB);
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  EXPECT_TRUE(fails_with(put_block(store.attach({.timeout = kBrief}), "a", 100, kOnDisk),
                         Code::kTimedOut, {std::to_string(store.coordinator_pid()), "stopped"}));
  EXPECT_EQ(run_spillway({"serve", "--store", store.name()}).status, 4);
  kill(store.coordinator_pid(), SIGCONT);
  EXPECT_OK(put_block(store.attach(), "a", 100, kOnDisk));
}

// A second store spills to the same directory, and must notice nothing.
class KilledMidway : public BothBackends {
 protected:
  void SetUp() override {
    BothBackends::SetUp();
    if (IsSkipped()) return;
    StoreConfig beside = plain_pool(kMiB);
    beside.spill_directories = {spill_.path()};
    neighbour_.emplace(beside);
    ASSERT_OK(neighbours_blocks_.put(neighbour_->attach()));
  }
  void TearDown() override {
    if (!neighbour_) return;
    EXPECT_TRUE(neighbours_blocks_.read_back(neighbour_->attach()));
    EXPECT_EQ(neighbour_->report().counters.coordinator_starts, 1U);
  }

  // Kills the coordinator when `work` has had a part of its bytes transferred.
  void interrupt(TestStore& store, const std::atomic<std::uint64_t>& transferred,
                 const std::function<void(const Client&)>& work) {
    const std::uint64_t before = transferred;
    faults_->bytes_per_second = 1;  // The first request goes through, and no other.
    Child worker([&] { work(store.attach()); });
    ASSERT_TRUE(eventually([&] { return transferred > before && faults_->held > 0; }));
    store.kill_coordinator();
    faults_->bytes_per_second = faults_->held = 0;
    store.start_coordinator();
    EXPECT_EQ(worker.wait(), 0);
  }

  static void expect_no_file_outlives_its_block(const TestStore& store) {
    const Client client = store.attach();
    EXPECT_TRUE(store.check());
    const std::vector<BlockInfo> blocks = client.list().value();
    for (const BlockInfo& block : blocks) {
      EXPECT_TRUE(reads_back(client, block.name, block.size));
      EXPECT_OK(client.remove(block.name));
    }
    EXPECT_TRUE(
        eventually([&] { return spill_files(store.report().disk.directories[0]).empty(); }));
  }

 private:
  std::optional<TestStore> neighbour_;
  const Series neighbours_blocks_{"b", 6, kMiB / 2};
};
INSTANTIATE_TEST_SUITE_P(, KilledMidway, BothBackends::all(), BothBackends::label);

TEST_P(KilledMidway, ASpillIsDoneAgainAndItsHalfWrittenFileGoes) {
  for (const std::uint64_t size : {6 * kMiB, 20 * kMiB}) {  // In a pack, and in a file of its own.
    TestStore store(config(2 * size - kMiB));
    ASSERT_OK(put_block(store.attach(), "victim", size));
    interrupt(store, faults_->bytes_written,
              [&](const Client& client) { EXPECT_OK(put_block(client, "next", size, kInMemory)); });
    EXPECT_FALSE(store.attach().info("victim")->in_memory);
    ASSERT_OK(store.attach().remove("next"));
    expect_no_file_outlives_its_block(store);
  }
}

TEST_P(KilledMidway, AStreamToDiskGoesOnWhereItWas) {
  TestStore store(config(4 * kMiB));
  interrupt(store, faults_->bytes_written,
            [](const Client& client) { EXPECT_OK(put_block(client, "stream", 9 * kMiB + 1)); });
  EXPECT_EQ(store.report().blocks, 1U);
  expect_no_file_outlives_its_block(store);
}

TEST_P(KilledMidway, APrefetchIsLeftToItsReader) {
  const ReadFaults reads;
  TestStore store(config(8 * kMiB));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "spilled", 6 * kMiB));
  for (const bool restarted : {false, true}) {
    ASSERT_OK(client.create("pressure", 8 * kMiB));
    reads->stalled = 0;
    reads->to_stall = 1;
    ASSERT_OK(client.prefetch(Words{"spilled"}));
    ASSERT_TRUE(eventually([&] { return reads->stalled == 1; }));
    store.kill_coordinator();
    if (restarted) store.start_coordinator();
    EXPECT_TRUE(
        is_block(client.get("spilled", {.shared_only = true})->bytes(), "spilled", 6 * kMiB));
    if (!restarted) store.start_coordinator();
  }
  expect_no_file_outlives_its_block(store);
}

// Makes this process die as by SIGKILL when it writes to one page of a store's segment.
void die_on_writing(const std::string& store, std::uint64_t offset) {
  (void)std::signal(SIGSEGV, [](int) { (void)std::raise(SIGKILL); });
  std::istringstream mappings(file_contents("/proc/self/maps"));
  for (std::string line; std::getline(mappings, line);) {
    if (!line.ends_with(store) || line.find(" rw-s ") == std::string::npos) continue;
    if (line.find(" rw-s 00000000 ") == std::string::npos) continue;  // A table, not the pools.
    mprotect(reinterpret_cast<void*>(std::stoull(line, nullptr, 16) + offset), 4096, PROT_READ);
  }
}

TEST_P(KilledMidway, AMoveOfABlockOverItselfIsFinished) {
  std::function<void()> at_start = [] {};
  StoreConfig settings = config(16 * kMiB);
  settings.spill.wrap_device = [&](std::unique_ptr<iouring::Device> device) {
    at_start();
    return device;
  };
  TestStore store(settings);
  const Client client = store.attach();
  for (const auto& [name, size] : {std::pair("gap", 2), {"moved", 6}, {"hole", 3}, {"fixed", 5}}) {
    ASSERT_OK(put_block(client, name, size * kMiB, kInMemory));
  }
  ASSERT_OK(client.remove("gap"));
  ASSERT_OK(client.remove("hole"));
  const auto mapped = map_segment(store.name());
  // It is overwritten midway, whichever way the block slides.
  at_start = [&] { die_on_writing(store.name(), mapped->layout.pools.offset + 11 * kMiB / 2); };
  store.start_coordinator();

  Child worker([&] {
    const View fixed = client.get("fixed").value();
    EXPECT_OK(put_block(client, "large", 4 * kMiB, kInMemory));
  });
  ASSERT_TRUE(eventually([&] { return !store.report().coordinator_alive; }));
  ASSERT_GT(mapped->control.move.copied, 0U);
  ASSERT_LT(mapped->control.move.copied, 6 * kMiB);
  EXPECT_TRUE(
      fails_with(store.attach({.timeout = kBrief}).get("moved"), Code::kTimedOut, {"down"}));
  EXPECT_TRUE(store.check());

  at_start = [] {};
  store.start_coordinator();
  EXPECT_EQ(worker.wait(), 0);
  EXPECT_EQ(store.report().blocks, 3U);
  expect_no_file_outlives_its_block(store);
}

}  // namespace
}  // namespace spillway::testing
