// Stores that release 0.2.0 left: see layout_2/.

#include <map>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/coordinator/startup/upgrade.hpp"
#include "shm/store/blocks/groups.hpp"
#include "tests/upgrade/layout_2/contents.hpp"
#include "tests/upgrade/old_store.hpp"

namespace spillway::testing {
namespace {

using OldBlocks = std::map<std::string, layout_2::Block>;

OldBlocks blocks_as_saved() {
  OldBlocks all;
  for (const auto& blocks : {layout_1::blocks(), layout_2::more_blocks()}) {
    for (const layout_2::Block& block : blocks) all[block.name] = block;
  }
  return all;
}

OldBlocks blocks_left_in(const std::string& state) {
  OldBlocks all = blocks_as_saved();
  if (state != "persistent_crashed") return all;
  for (const layout_2::Block& block : layout_2::unsaved_blocks()) all[block.name] = block;
  all.erase("removed late");
  return all;
}

OldBlocks those_that_last(OldBlocks all) {
  std::erase_if(all, [](const auto& named) {
    return !traits(named.second.level).disk || named.second.group == "leased";
  });
  return all;
}

void expect_exactly(const TestStore& store, const OldBlocks& blocks) {
  const Client client = store.attach();
  EXPECT_TRUE(eventually([&] { return client.list()->size() == blocks.size(); }));
  for (const auto& [name, block] : blocks) {
    SCOPED_TRACE(name);
    const BlockInfo info = client.info(name).value();
    EXPECT_EQ(std::tie(info.group, info.level, info.type),
              std::tie(block.group, block.level, block.type));
    EXPECT_EQ(info.ttl.value_or(Timeout()) > layout_2::kCentury / 2, name == "expiring");
    EXPECT_TRUE(client.get(name, {.promote = false})->text() == layout_2::bytes_of(block.size));
  }
}

std::map<std::string, std::uint64_t> lease_ends_in(const std::string& name) {
  const auto segment = map_segment(name);
  std::map<std::string, std::uint64_t> ends;
  for (store::Id id = 1; id <= segment->control.groups.high_water; ++id) {
    if (const std::uint64_t end = segment->groups[id].lease_ends; end != 0)
      ends[store::group_name(*segment, id)] = end;
  }
  return ends;
}

void expect_leases_and_disk_settings(const TestStore& store) {
  const auto has_a_century = ::testing::AllOf(::testing::Gt(layout_2::kCentury.count() / 2),
                                              ::testing::Lt(layout_2::kCentury.count() * 2));
  EXPECT_TRUE(eventually([&] { return !lease_ends_in(store.name()).contains("lapsed"); }));
  EXPECT_THAT(lease_ends_in(store.name()),
              ::testing::ElementsAre(::testing::Pair("leased", has_a_century),
                                     ::testing::Pair("only leased", has_a_century)));
  const DiskReport disk = store.report().disk;
  EXPECT_EQ(disk.limit_bytes, layout_2::kSpillLimit);
  EXPECT_TRUE(disk.compress);
  EXPECT_EQ(disk.when_full, "evict");
}

class UpgradeFromLayout2 : public ::testing::TestWithParam<std::string> {};

TEST_P(UpgradeFromLayout2, KeepsBlocksLeasesAndDiskSettings) {
  const LeftByOldRelease old(GetParam(), 2);
  TestStore store(old.config());
  expect_exactly(store, blocks_left_in(GetParam()));
  expect_leases_and_disk_settings(store);
  EXPECT_EQ(store.report().id, old.id);
  EXPECT_EQ(store.report().counters.misses, layout_1::kMisses);
  const auto answer = UserMemory(store.attach()).read<int>("answer", [](int n) { return n; });
  if (answer.code() != Code::kIncompatible) {  // As with another version of Boost.
    EXPECT_EQ(answer.value(), 42);
  }

  // From today's description, they reach the next layout too.
  const auto leases = lease_ends_in(store.name());
  store.kill_coordinator();
  map_segment(store.name())->preamble.layout_version = 999;
  ASSERT_OK(coordinator::upgrade_store(old.file(), {}));
  store.start_coordinator();
  expect_exactly(store, blocks_left_in(GetParam()));
  expect_leases_and_disk_settings(store);
  EXPECT_EQ(lease_ends_in(store.name()), leases);

  const Series more{"more", 20, 200 * kKiB};
  ASSERT_OK(more.put(store.attach()));
  EXPECT_TRUE(more.read_back(store.attach()));
}

INSTANTIATE_TEST_SUITE_P(Left, UpgradeFromLayout2,
                         ::testing::Values("kept", "disk_busy", "persistent_kept",
                                           "persistent_crashed"),
                         [](const auto& state) { return state.param; });

TEST(UpgradeOfAPersistentStore, SavesWhatWasUnsavedWhenItIsStopped) {
  for (const std::string state : {"persistent_kept", "persistent_crashed"}) {
    const LeftByOldRelease old(state, 2);
    const CommandResult stopped = old.run({"stop"});
    ASSERT_EQ(stopped.status, 0) << stopped.err;
    EXPECT_THAT(old.files_in_shm(), ::testing::IsEmpty());
    expect_exactly(TestStore(old.config()), those_that_last(blocks_left_in(state)));
  }
}

TEST(UpgradeOfAPersistentStore, IsNotNeededToEraseIt) {
  const LeftByOldRelease old("persistent_crashed", 2);
  EXPECT_EQ(old.run({"stop", "--erase"}).status, 0);
  EXPECT_THAT(old.files_in_shm(), ::testing::IsEmpty());
  EXPECT_TRUE(fs::is_empty(old.spill.path()));
}

TEST(UpgradeOfAPersistentStore, FollowsALiveCoordinatorThatCouldNotSave) {
  const LeftByOldRelease old("persistent_crashed", 2);
  const Latch serving;
  Child earlier_release([&] {
    const segment::ShmFile file = old.file();
    const auto lock = file.try_lock(segment::kCoordinatorSlot).value();
    serving.post();
    EXPECT_TRUE(eventually([&] { return segment::read_preamble(file)->stop_requested != 0; }));
  });
  ASSERT_TRUE(serving.wait());
  ASSERT_OK(coordinator::stop_store(old.name));
  EXPECT_EQ(earlier_release.wait(), 0);
  expect_exactly(TestStore(old.config()), those_that_last(blocks_left_in("persistent_crashed")));
}

TEST(UpgradeOfAPersistentStore, LosesNothingIfAStopIsRefused) {
  const LeftByOldRelease old("persistent_crashed", 2);
  {
    const auto worker = old.file().try_lock(segment::kFirstWorkerSlot).value();
    EXPECT_TRUE(fails_with(coordinator::stop_store(old.name), Code::kAlreadyExists, {"1 worker"}));
  }
  expect_exactly(TestStore(old.config()), blocks_left_in("persistent_crashed"));
}

TEST(UpgradeOfAPersistentStore, KeepsTheSavedBlocksUntilItHasSavedAgain) {
  const LeftByOldRelease old("persistent_crashed", 2);
  ASSERT_OK(coordinator::upgrade_store(old.file(), {}));
  EXPECT_NE(map_segment(old.name)->control.saving.unsaved_since_ms(), 0U);
  // It adopts the store, and is gone before it saves.
  ASSERT_EQ(Child([&] { EXPECT_OK(coordinator::Coordinator::start(old.config())); }).wait(), 0);
  ASSERT_TRUE(remove_segment(old.name));
  OldBlocks saved = those_that_last(blocks_as_saved());
  saved["before the lease"] = blocks_as_saved()["before the lease"];
  expect_exactly(TestStore(old.config()), saved);
}

TEST(UpgradeOfAPersistentStore, IsNotNeededForADirectoryWithHolesAndCompressedRecords) {
  const LeftByOldRelease old("persistent_stopped", 2);
  OldBlocks saved = those_that_last(blocks_as_saved());
  // That release did not forget it.
  saved["before the lease"] = blocks_as_saved()["before the lease"];
  expect_exactly(TestStore(old.config()), saved);
}

}  // namespace
}  // namespace spillway::testing
