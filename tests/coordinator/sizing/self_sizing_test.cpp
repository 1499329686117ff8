#include <sys/stat.h>

#include <fstream>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/segment/memory/backing.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// A machine on which the store and all else have so much between them.
class SmallMachine {
 public:
  explicit SmallMachine(std::uint64_t size) { resize(size); }

  void resize(std::uint64_t size) const { std::ofstream(path()) << size << '\n'; }
  StoreConfig config() const {
    StoreConfig config{.store = unique_store_name()};
    config.spare_memory = [path = path(), store = segment_path(config.store)] {
      std::int64_t size = 0;
      while (!(std::ifstream(path) >> size)) {
      }
      struct stat file{};
      ::stat(store.c_str(), &file);
      return size - file.st_blocks * 512;
    };
    return config;
  }

 private:
  std::string path() const { return directory_.path() + "/size"; }

  ScratchDirectory directory_;
};

bool comes_to_take_at_most(const TestStore& store, std::uint64_t bytes) {
  return eventually([&] { return store.report().segment_bytes <= bytes; });
}

TEST(SelfSizing, StartsSmallAndGrowsForBlocksStreamsAndPagesOfBothPools) {
  const SmallMachine machine(kGiB);
  const TestStore store(machine.config());
  EXPECT_LE(store.report().segment_bytes, 32 * kMiB);
  EXPECT_FALSE(store.report().on_heap.given);
  EXPECT_GT(store.report().user_memory_bytes, 0);
  const Client reader = store.attach();  // It has mapped next to nothing.
  const Series small{"small", 20'000, 1000};
  const Series large{"large", 3, 21 * kMiB};
  Child writer([&] {
    const Client client = store.attach();
    ASSERT_OK(small.put(client, kInMemory));
    ASSERT_OK(large.put(client, {.level = Level::kOffHeap}));
    StreamWriter stream = client.create_stream("stream", kInMemory).value();
    const std::vector<std::byte> bytes = pattern(30 * kMiB, seed_of("stream"));
    for (std::uint64_t at = 0; at < bytes.size(); at += kMiB)
      ASSERT_OK(stream.write(std::span(bytes).subspan(at, kMiB)));
    ASSERT_OK(stream.seal());
    Task task = client.start_task().value();
    std::ranges::fill(task.allocate(25 * kMiB).value().bytes(), std::byte{1});
  });
  ASSERT_EQ(writer.wait(), 0);
  EXPECT_TRUE(large.read_back(reader));
  EXPECT_TRUE(small.read_back(reader));
  EXPECT_TRUE(reads_back(reader, "stream", 30 * kMiB));
  const StoreReport report = store.report();
  EXPECT_EQ(report.counters.evictions + report.disk.spilled_blocks, 0);
  EXPECT_EQ(report.huge_pages, segment::probe_huge_pages());
}

TEST(SelfSizing, BacksNothingForAReservationThatHasNoPages) {
  const SmallMachine machine(kGiB);
  const TestStore store(machine.config());
  Task task = store.attach().start_task().value();
  EXPECT_EQ(task.reserve_up_to(400 * kMiB).value(), 400 * kMiB);
  ASSERT_OK(put_block(store.attach(), "block", 5 * kMiB));
  EXPECT_LE(store.report().segment_bytes, 32 * kMiB);
}

TEST(SelfSizing, GivesBackWhatRemovalsLeaveAroundViewsAndBetweenSmallBlocks) {
  const SmallMachine machine(kGiB);
  const TestStore store(machine.config());
  const Client client = store.attach();
  const Series small{"small", 20'000, 4000};
  const Series large{"large", 20, 5 * kMiB};
  ASSERT_OK(small.put(client, kInMemory));
  ASSERT_OK(large.put(client, kInMemory));
  const View view = client.get(large[19]).value();
  for (int index = 0; index < large.count; ++index) ASSERT_OK(client.remove(large[index]));
  for (int index = 0; index < small.count; ++index)
    ASSERT_OK(index % 10 == 0 ? Status() : client.remove(small[index]));

  EXPECT_TRUE(comes_to_take_at_most(store, 44 * kMiB));
  EXPECT_TRUE(is_block(view.bytes(), large[19], large.size));
  for (int index = 0; index < small.count; index += 10)
    ASSERT_TRUE(reads_back(client, small[index], small.size));
  ASSERT_OK(large.put(client, kInMemory));
  EXPECT_TRUE(large.read_back(client));
}

TEST(SelfSizing, SpillsAtItsCeilingGivesWayAndGrowsAgain) {
  const SmallMachine machine(160 * kMiB);
  const TestStore store(machine.config());
  const Client client = store.attach();
  const Series blocks{"block", 1500, 100'000};
  ASSERT_OK(blocks.put(client));
  EXPECT_GT(store.report().counters.evictions, 0);
  EXPECT_GT(store.report().on_heap.storage_used, 80 * kMiB);
  EXPECT_LT(store.report().segment_bytes, 140 * kMiB);

  machine.resize(50 * kMiB);
  EXPECT_TRUE(comes_to_take_at_most(store, 50 * kMiB));
  EXPECT_TRUE(client.info(blocks[blocks.count - 1])->in_memory);
  EXPECT_TRUE(blocks.read_back(client));
  EXPECT_TRUE(
      says(to_json(store.report()), {"More memory would help", "free memory on the machine"}));

  machine.resize(400 * kMiB);
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.unified > 200 * kMiB; }));
  EXPECT_TRUE(blocks.read_back(client));
  EXPECT_EQ(store.report().groups.at(0).cached_blocks, blocks.count);
}

TEST(SelfSizing, GrowsWithoutACoordinatorAndWithOneThatIsStopped) {
  const SmallMachine machine(kGiB);
  TestStore store(machine.config());
  const Client client = store.attach();
  const Series first{"first", 30, kMiB};
  const Series second{"second", 30, kMiB};
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  ASSERT_OK(first.put(client, kInMemory));
  store.kill_coordinator();
  ASSERT_OK(second.put(client, kInMemory));
  store.start_coordinator();
  EXPECT_TRUE(first.read_back(client));
  EXPECT_TRUE(second.read_back(client));
}

TEST(SelfSizing, TwoStoresComeToEqualSharesOfASmallShmAndLeaveSome) {
  with_private_mounts([] {
    mount_tmpfs("/dev/shm", 256 * kMiB);
    const TestStore first{StoreConfig()};
    const TestStore second{StoreConfig()};
    const Series blocks{"block", 250, kMiB};
    ASSERT_OK(blocks.put(first.attach()));
    EXPECT_GT(first.report().on_heap.storage_used, 120 * kMiB);
    ASSERT_OK(blocks.put(second.attach()));
    EXPECT_TRUE(eventually([&] {
      return blocks.read_back(second.attach()) &&
             second.report().on_heap.storage_used > first.report().on_heap.storage_used / 5 * 4;
    }));
    EXPECT_GT(first.report().on_heap.storage_used, 60 * kMiB);
    EXPECT_TRUE(eventually([] { return segment::shm_free_bytes() > 32 * kMiB; }));
    EXPECT_TRUE(blocks.read_back(first.attach()));
  });
}

TEST(SelfSizing, GoesOnWhenOthersTakeAllOfShm) {
  with_private_mounts([] {
    mount_tmpfs("/dev/shm", 128 * kMiB);
    const TestStore store{StoreConfig()};
    const Client client = store.attach();
    const Series before{"before", 40, kMiB};
    const Series after{"after", 60, kMiB / 2};
    ASSERT_OK(before.put(client));
    fill_volume("/dev/shm");
    ASSERT_OK(after.put(client));
    EXPECT_TRUE(eventually([] { return segment::shm_free_bytes() > 8 * kMiB; }));
    EXPECT_TRUE(before.read_back(client));
    EXPECT_TRUE(after.read_back(client));
  });
}

TEST(SelfSizing, DropsNothingForABlockThatViewsLeaveNoRangeFor) {
  with_private_mounts([] {
    mount_tmpfs("/dev/shm", 200 * kMiB);
    const TestStore store{StoreConfig()};
    const Client client = store.attach();
    const Series blocks{"block", static_cast<int>(store.report().on_heap.unified / kMiB) - 6, kMiB};
    ASSERT_OK(blocks.put(client, kInMemory));
    std::vector<View> views;
    for (int index = 0; index < blocks.count; index += 10)
      views.push_back(client.get(blocks[index]).value());
    EXPECT_TRUE(fails_with(client.create("large", 90 * kMiB, kInMemory), Code::kNoMemory));
    EXPECT_EQ(store.report().counters.drops, 0);
  });
}

TEST(SelfSizing, KeepsBelowACgroupsHighMarkWhichAlsoRefusesAGivenSize) {
  with_private_mounts([] {
    mount_tmpfs("/sys/fs/cgroup", kMiB);
    std::ofstream("/sys/fs/cgroup/memory.max") << "max";
    std::ofstream("/sys/fs/cgroup/memory.high") << 200 * kMiB;
    if (file_contents("/proc/self/cgroup").find("0::") == std::string::npos)
      GTEST_SKIP() << "needs cgroup v2";
    const TestStore store{StoreConfig()};
    EXPECT_LT(store.report().on_heap.unified, 150 * kMiB);
    EXPECT_TRUE(fails_with(coordinator::resize_store(store.name(), {.memory = 300 * kMiB}),
                           Code::kNoSpace, {"cgroup", "200.0 MiB"}));
    const CommandResult refused =
        run_spillway({"serve", "--store", unique_store_name(), "--memory", "300m"});
    EXPECT_TRUE(says(refused.err, {"cgroup", "200.0 MiB", "MemoryHigh"}));
  });
}

}  // namespace
}  // namespace spillway::testing
