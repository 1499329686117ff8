#include "shm/store/transit.hpp"

#include <csignal>
#include <thread>

#include "tests/hazards/fixture.hpp"
#include "tests/hazards/sandbox.hpp"

namespace spillway::testing {
namespace {

constexpr std::uint64_t kManyFrames = 6 * kMiB;

std::size_t cells_in(const TestStore& store, store::TransitStage stage) {
  const auto segment = map_segment(store.name());
  EXPECT_OK(segment->catch_up());
  return std::ranges::count(std::span(segment->transit, segment->rows(segment::Table::kTransit)),
                            stage, store::stage_of);
}

std::uint32_t cell_count(const TestStore& store) {
  return map_segment(store.name())->rows(segment::Table::kTransit);
}

// Runs `call`, which uses the disk, in a worker, and stops that while it has cells.
void stop_in_transit(const TestStore& store, const SharedFaults& faults,
                     std::vector<Child>& stopped, const std::function<void(const Client&)>& call) {
  faults->stall_writes = true;
  stopped.emplace_back([&] { call(store.attach({.timeout = std::chrono::minutes(5)})); });
  ASSERT_TRUE(eventually([&] { return faults->held > 0; }));
  ASSERT_TRUE(workers_wait_for(store, "disk", static_cast<int>(stopped.size())));
  ASSERT_TRUE(store.stop_outside_the_lock(stopped.back().pid()));
  faults->stall_writes = false;
  ASSERT_TRUE(eventually([&] { return cells_in(store, store::TransitStage::kSubmitted) == 0; }));
}

void read_large(const Client& client) { EXPECT_TRUE(reads_back(client, "large", kManyFrames)); }

void continue_all(std::vector<Child>& stopped) {
  for (const Child& worker : stopped) kill(worker.pid(), SIGCONT);
  for (Child& worker : stopped) EXPECT_EQ(worker.wait(), 0);
}

using Transit = BothBackends;
INSTANTIATE_TEST_SUITE_P(, Transit, BothBackends::all(), BothBackends::label);

TEST_P(Transit, StoppedWorkersKeepNobodyFromTheDisk) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "large", kManyFrames, kOnDisk));
  read_large(client);
  EXPECT_EQ(cell_count(store), 4U);

  std::vector<Child> stopped;
  for (int i = 0; i < 4; ++i) {
    stop_in_transit(store, faults_, stopped, [i](const Client& own) {
      EXPECT_OK(put_block(own, "written" + std::to_string(i), kManyFrames, kOnDisk));
    });
  }
  read_large(client);
  EXPECT_OK(put_block(client, "more", kManyFrames, kOnDisk));
  EXPECT_GT(cell_count(store), 8U);
  continue_all(stopped);
  EXPECT_TRUE((Series{"written", 4, kManyFrames}.read_back(client)));
}

TEST_P(Transit, ACallWhoseRequestHangsTimesOutWhileOthersFinish) {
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
