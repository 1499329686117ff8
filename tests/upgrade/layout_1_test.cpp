#include <unistd.h>

#include <csignal>
#include <map>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/coordinator/startup/upgrade.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/placement/moves.hpp"
#include "shm/upgrade/old_store.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/tamper.hpp"
#include "tests/upgrade/layout_1/contents.hpp"
#include "tests/upgrade/old_store.hpp"

namespace spillway::testing {
namespace {

using coordinator::Coordinator;

void expect_order_of_use(const std::string& name) {
  const auto segment = map_segment(name);
  std::uint64_t last = 0;
  for (const layout_1::Block& block : layout_1::blocks()) {
    if (!block.in_memory) continue;
    const std::uint64_t stamp =
        segment->stamps[store::find_visible(*segment, store::Name(block.name)).id];
    EXPECT_GT(stamp, std::exchange(last, stamp)) << block.name;
  }
}

void expect_settings_and_counters(const TestStore& store) {
  const segment::Shape shape = map_segment(store.name())->shape;
  EXPECT_EQ(shape.sizes, alloc::carve_up({2 * kMiB, 512 * kKiB, 0, 0.75, 0.25}).value());
  EXPECT_EQ(shape.max_workers, 8U);
  EXPECT_EQ(shape.unroll_threshold, 4096U);
  EXPECT_EQ(shape.unroll_growth, 2);

  const StoreReport report = store.report();
  EXPECT_EQ(report.on_heap.in_flight + report.off_heap.in_flight, 0U);
  EXPECT_EQ(report.on_heap.execution_used, 0U);
  EXPECT_GE(report.counters.puts, layout_1::blocks().size() + 3);
  EXPECT_GE(report.counters.memory_hits, 8U);
  EXPECT_EQ(report.counters.disk_hits, 1U);
  EXPECT_EQ(report.counters.misses, layout_1::kMisses);
  EXPECT_EQ(report.counters.evictions, 2U);
  EXPECT_GE(report.counters.coordinator_starts, 2U);
  EXPECT_GE(report.disk.spilled_blocks, 5U);
  EXPECT_EQ(report.disk.restored_bytes, 100000U);
  EXPECT_EQ(report.disk.restore_latency.count, 1U);

  std::map<std::string, GroupReport> groups;
  for (const GroupReport& group : report.groups) groups[group.name] = group;
  EXPECT_EQ(groups.size(), 5U);
  EXPECT_EQ(groups["table"].expected_blocks, 5U);
  EXPECT_EQ(groups["awaited"].expected_blocks, 9U);
  EXPECT_EQ(groups["rdd_7"].level, Level::kMemoryOnly);
}

void expect_whole(const TestStore& store, const std::string& state = "kept") {
  expect_order_of_use(store.name());
  expect_settings_and_counters(store);
  const Client client = store.attach();
  EXPECT_EQ(client.list()->size(), layout_1::blocks().size());
  for (layout_1::Block block : layout_1::blocks()) {
    SCOPED_TRACE(block.name);
    if (block.name == "replaced" && state == "half_published")
      block.size = layout_1::kReplacementSize;
    const BlockInfo info = client.info(block.name).value();
    EXPECT_EQ(std::tie(info.group, info.level, info.type, info.in_memory),
              std::tie(block.group, block.level, block.type, block.in_memory));
    EXPECT_TRUE(info.on_disk || !block.on_disk);
    const View view = client.get(block.name, {.promote = false}).value();
    const std::string expected = layout_1::bytes_of(block.size);
    EXPECT_TRUE(std::ranges::equal(view.bytes(), std::as_bytes(std::span(expected))));
  }

  const auto answer = UserMemory(client).read<int>("answer", [](const int& n) { return n; });
  if (state == "open_journal") {
    EXPECT_EQ(answer.code(), Code::kOwnerDied);
  } else if (answer.code() != Code::kIncompatible) {  // As with another version of Boost.
    EXPECT_EQ(answer.value(), 42);
  }
}

class UpgradeFrom : public ::testing::TestWithParam<std::string> {};

TEST_P(UpgradeFrom, KeepsAllThatWasSealedAndGoesOnWorking) {
  const LeftByOldRelease old(GetParam());
  const TestStore store(old.config());
  expect_whole(store, GetParam());
  EXPECT_EQ(store.report().id, old.id);
  EXPECT_EQ(store.report().max_blocks,
            GetParam() == "kept" ? coordinator::plan_store({})->max_blocks : 100);
  EXPECT_EQ(old.files_in_shm().size(), 1U);

  const Series more{"more", 20, 200 * kKiB};
  ASSERT_OK(more.put(store.attach()));
  EXPECT_TRUE(more.read_back(store.attach()));
}

INSTANTIATE_TEST_SUITE_P(Layout1, UpgradeFrom,
                         ::testing::Values("kept", "open_journal", "half_published", "moving_up",
                                           "moving_down", "disk_busy"),
                         [](const auto& state) { return state.param; });

TEST(Upgrade, NeedsOnlyTheDescriptionOfTodaysLayout) {
  for (const bool upward : {false, true}) {
    TestStore store({.memory = alloc::MemorySettings{2 * kMiB, 512 * kKiB, 0, 0.75, 0.25},
                     .max_workers = 8,
                     .unroll_threshold = 4096,
                     .unroll_growth = 2});
    layout_1::fill(store.attach());
    ASSERT_TRUE(disk_comes_to_rest(store));
    store.kill_coordinator();
    const auto segment = map_segment(store.name());
    {  // A move that got through one chunk.
      store::Lock lock(*segment, {segment::kCheckerSlot, 1});
      ASSERT_OK(lock.acquire({}));
      const store::Id id = store::find_visible(*segment, store::Name("slider")).id;
      ASSERT_TRUE(store::try_latch_row(lock, id));
      ASSERT_TRUE(store::begin_slide(lock, id, upward));
      const alloc::Extent& extent = segment->keys[id].extent;
      const std::uint64_t at = upward ? extent.size() - 4096 : 0;
      std::byte* source = segment->writable(extent.start + at);
      std::copy_n(source, 4096, segment->writable(segment->control.move.to + at));
      std::fill_n(source, 4096, std::byte{0});
      segment->control.move.copied = 4096;
    }
    {  // A removal that was not committed.
      const store::Id id = store::find_visible(*segment, store::Name("replaced")).id;
      auto* condition = reinterpret_cast<std::byte*>(&segment->entries[id].condition);
      alloc::Journal& journal = segment->control.journal;
      journal.undo[0] = {(condition - reinterpret_cast<std::byte*>(&journal)) * 4 + 2,
                         std::bit_cast<std::uint32_t>(segment->entries[id].condition.get())};
      journal.progress = 1;
      std::fill_n(condition, sizeof(store::Condition), std::byte{0});
    }
    // To today's code it is now of no known layout.
    segment->preamble.layout_version = 999;
    reinterpret_cast<segment::Header*>(segment->writable(0))->shape = {};

    ASSERT_OK(coordinator::upgrade_store(segment->file, {}));
    EXPECT_TRUE(segment->stopped());
    store.start_coordinator();
    expect_whole(store);
  }
}

TEST(Upgrade, CarriesStagedBlocks) {
  TestStore store(kMiB);
  ASSERT_OK(put_block(store.attach(), "filler", kMiB, {.group = "full"}));
  store.kill_coordinator();
  const Series small{"small", 100, 1000};
  const Series large{"large", 3, kMiB};
  for (const Series& blocks : {small, large})
    ASSERT_OK(blocks.put(store.attach(), {.group = "full"}));
  const auto segment = map_segment(store.name());
  segment->preamble.layout_version = 999;

  ASSERT_OK(coordinator::upgrade_store(segment->file, {}));
  store.start_coordinator();
  ASSERT_TRUE(disk_comes_to_rest(store));
  EXPECT_GE(store.report().disk.spilled_blocks, 103U);
  for (const Series& blocks : {small, large}) EXPECT_TRUE(blocks.read_back(store.attach()));
}

TEST(Upgrade, KeepsTheTimesOfBlocks) {
  TestStore store(kMiB);
  ASSERT_OK(put_block(store.attach(), "old", 100));
  ASSERT_OK(put_block(store.attach(), "expiring", 100, {.ttl = std::chrono::hours(24)}));
  store.kill_coordinator();
  const auto segment = map_segment(store.name());
  const auto row_of = [](const segment::Segment& in, const char* name) {
    return store::find_visible(in, store::Name(name)).id;
  };
  Tamper::set(segment->entries[row_of(*segment, "old")].sealed_at, 1'000'000'000);
  const store::Times times = store::times_of(*segment, row_of(*segment, "expiring"));
  segment->preamble.layout_version = 999;

  ASSERT_OK(coordinator::upgrade_store(segment->file, {}));
  store.start_coordinator();
  const auto upgraded = map_segment(store.name());
  EXPECT_EQ(store::times_of(*upgraded, row_of(*upgraded, "expiring")), times);
  const BlockInfo old = store.attach().info("old").value();
  EXPECT_GT(old.age, std::chrono::years(20));
  EXPECT_FALSE(old.ttl);
}

TEST(Upgrade, IsWhatOtherCommandsAdvise) {
  const LeftByOldRelease old("moving_up");
  const std::string before = old.fingerprint();
  const Words advice{"layout version 1", "`spillway serve` upgrades it"};
  EXPECT_TRUE(fails_with(Client::attach(old.name), Code::kIncompatible, advice));
  EXPECT_TRUE(says(old.run({"status"}).err, advice));
  EXPECT_TRUE(says(run_spillway({"stores"}).err, advice));
  EXPECT_EQ(old.fingerprint(), before);

  EXPECT_EQ(old.run({"serve", "--detach"}).status, 0);
  EXPECT_EQ(old.run({"get", "slider"}).out, layout_1::bytes_of(300001));
  EXPECT_EQ(old.run({"check"}).status, 0);
}

TEST(Upgrade, TouchesNothingWhileOthersAreAttachedOrSettingsDiffer) {
  const LeftByOldRelease old("open_journal");
  const std::string before = old.fingerprint();
  {
    const auto coordinator = old.file().try_lock(0).value();
    EXPECT_TRUE(fails_with(Coordinator::start(old.config()), Code::kAlreadyExists,
                           {"earlier release", "--keep"}));
  }
  {
    const auto first = old.file().try_lock(2).value();
    const auto last = old.file().try_lock(9).value();
    EXPECT_TRUE(fails_with(Coordinator::start(old.config()), Code::kAlreadyExists,
                           {"2 workers", "pid", "end them"}));
  }
  EXPECT_TRUE(fails_with(Coordinator::start({.store = old.name, .max_blocks = 200}),
                         Code::kInvalidArgument, {"--max-blocks", "100", "200"}));
  EXPECT_EQ(old.fingerprint(), before);
}

TEST(Upgrade, TouchesNothingWithoutRoom) {
  with_private_mounts([] {
    mount_tmpfs(segment::kShmDirectory, 32 * kMiB);
    const LeftByOldRelease old("open_journal");
    const std::string filler = fill_volume(segment::kShmDirectory);
    const std::string before = old.fingerprint();
    EXPECT_TRUE(fails_with(Coordinator::start(old.config()), Code::kNoSpace,
                           {"MiB more", "/dev/shm has 0", "enlarge"}));
    EXPECT_EQ(old.fingerprint(), before);
    fs::remove(filler);
    expect_whole(TestStore(old.config()), "open_journal");
  });
}

TEST(Upgrade, KeepsOldWorkersOutAndCanBeGivenUp) {
  const LeftByOldRelease old("moving_down");
  const segment::ShmFile mapped_earlier = old.file();
  const std::string before = old.fingerprint();
  StoreConfig config = old.config();
  config.on_upgrade_progress = [&](double done) {
    EXPECT_FALSE(mapped_earlier.try_lock(segment::kFirstWorkerSlot)->has_value());
    return done < 1;
  };
  EXPECT_TRUE(fails_with(Coordinator::start(config), Code::kInterrupted));
  EXPECT_EQ(old.fingerprint(), before);

  const TestStore store(old.config());
  EXPECT_EQ(mapped_earlier.try_lock(segment::kFirstWorkerSlot).code(), Code::kNoStore);
  EXPECT_EQ(segment::read_preamble(mapped_earlier)->life, segment::Life::kStopped);
}

TEST(Upgrade, IsOvertakenByAStopThatComesAtAnyTime) {
  for (const double when : {0.0, 1.0}) {
    const LeftByOldRelease old("moving_up");
    const Latch upgrading;
    Child server([&] {
      StoreConfig config = old.config();
      config.on_upgrade_progress = [&](double done) {
        if (done != when) return true;
        upgrading.post();
        return eventually([&] { return segment::read_preamble(old.file())->stop_requested != 0; });
      };
      const auto file = old.file();
      const auto lock = file.try_lock(segment::kCoordinatorSlot).value();
      EXPECT_EQ(coordinator::upgrade_store(file, config).code(),
                when == 0 ? Code::kInterrupted : Code::kOk);
    });
    ASSERT_TRUE(upgrading.wait());
    EXPECT_OK(coordinator::stop_store(old.name));
    EXPECT_EQ(server.wait(), 0);
    EXPECT_THAT(old.files_in_shm(), ::testing::IsEmpty());
    EXPECT_TRUE(fs::is_empty(old.spill.path()));
  }
}

TEST(Upgrade, RefusesADamagedStoreAndLeavesIt) {
  const LeftByOldRelease old("moving_up");
  const segment::ShmFile file = old.file();
  const segment::Description at = upgrade::OldStore::open(file, 1)->description;
  const auto top_of = [](const segment::Field& field, std::uint64_t row = 0) {
    return field.offset + row * field.stride + field.bytes - 1;
  };
  const auto refuses = [&](std::uint64_t offset) {
    flip_byte(segment_path(old.name), offset);
    const Status outcome = coordinator::upgrade_store(
        file, {.on_upgrade_progress = [](double done) { return done < 1; }});
    flip_byte(segment_path(old.name), offset);
    return outcome.code() == Code::kInterrupted
               ? ::testing::AssertionFailure()
               : fails_with(outcome, Code::kCorrupt, {"damaged", "left as it was"});
  };
  for (const std::uint64_t offset :
       {std::uint64_t{sizeof(segment::Preamble) + 20}, at.journal.progress + 3,
        top_of(at.blocks.last_row), top_of(at.groups.last_row), top_of(at.move.to),
        top_of(at.move.copied), top_of(at.blocks.phase, 1), top_of(at.blocks.size, 1),
        top_of(at.blocks.group, 1)}) {
    EXPECT_TRUE(refuses(offset)) << offset;
  }
  // Any other byte is harmless or refused, and never a crash.
  for (std::uint64_t byte = 0; byte < at.blocks.type.stride; ++byte)
    (void)refuses(at.blocks.type.offset + at.blocks.type.stride + byte);
  expect_whole(TestStore(old.config()));

  const LeftByOldRelease cut("moving_up");
  fs::resize_file(segment_path(cut.name), kMiB);
  EXPECT_TRUE(fails_with(Coordinator::start(cut.config()), Code::kCorrupt, {"size"}));
}

#ifdef SPILLWAY_CRASH_POINTS
// Returns whether it got that far. A negative point counts only those at which the copy has a name.
bool upgrade_dies_at(const LeftByOldRelease& old, int point) {
  Child server([&] {
    static int left = std::abs(point);
    static std::function<bool()> counts = [&, file = old.file()] {
      return point > 0 || !file.linked() || old.files_in_shm().size() > 1;
    };
    alloc::crash_point_hook = [] {
      if (counts() && --left == 0) (void)::raise(SIGKILL);
    };
    EXPECT_OK(coordinator::upgrade_store(old.file(), old.config()));
  });
  const int status = server.wait();
  EXPECT_THAT(status, ::testing::AnyOf(0, 128 + SIGKILL));
  return status != 0;
}

TEST(Upgrade, MayBeKilledAtEveryPointOfTheCopy) {
  const LeftByOldRelease old("half_published");
  const segment::ShmFile file = old.file();
  const std::string before = old.fingerprint();
  int point = 1;
  while (upgrade_dies_at(old, point) && old.files_in_shm().size() == 1) {
    ASSERT_TRUE(file.linked());
    ++point;
  }
  EXPECT_GT(point, 100);
  EXPECT_EQ(old.fingerprint(), before);
  expect_whole(TestStore(old.config()), "half_published");
}

TEST(Upgrade, MayBeKilledAsTheCopyTakesOverAndThenServedOrStopped) {
  for (const int point : {-1, -2, -3}) {
    const LeftByOldRelease served("moving_down");
    ASSERT_TRUE(upgrade_dies_at(served, point));
    const TestStore store(served.config());
    expect_whole(store);
    EXPECT_EQ(served.files_in_shm().size(), 1U);
  }
  for (const int point : {1, 100, -1, -2, -3}) {
    const LeftByOldRelease stopped("moving_down");
    ASSERT_TRUE(upgrade_dies_at(stopped, point));
    EXPECT_EQ(stopped.run({"stop"}).status, 0);
    EXPECT_THAT(stopped.files_in_shm(), ::testing::IsEmpty());
    EXPECT_TRUE(fs::is_empty(stopped.spill.path()));
  }
}
#endif

}  // namespace
}  // namespace spillway::testing
