#include "shm/coordinator/admin/admin.hpp"
#include "shm/store/directory/directory.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

Words names_in(const Series& series) {
  Words names;
  for (int i = 0; i < series.count; ++i) names.push_back(series[i]);
  return names;
}

void spill_everything(const Client& client, std::uint64_t pool_size) {
  ASSERT_OK(client.create("pressure", pool_size, kInMemory));
}

void damage_copy_of(const TestStore& store, const std::string& name) {
  const auto segment = map_segment(store.name());
  ASSERT_OK(segment->catch_up());
  const auto& entry = segment->entries[store::find_visible(*segment, store::Name(name)).id];
  for (const fs::path& file : spill_files(store.report().disk.directories[0])) {
    if (file.filename() == "spill_" + std::to_string(entry.disk_file))
      flip_byte(file, entry.disk_offset + entry.disk_length - 1);
  }
}

using DiskBatches = BothBackends;
INSTANTIATE_TEST_SUITE_P(, DiskBatches, BothBackends::all(), BothBackends::label);

TEST_P(DiskBatches, GetManyCopiesWhatItCannotPromote) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  const Series rows{"row", 300, 1000};
  ASSERT_OK(rows.put(client, {.group = "data"}));
  spill_everything(client, kMiB);
  for (const bool promote : {false, true}) {
    if (promote) {
      ASSERT_OK(put_block(client, "fills the pool", kMiB, {.group = "data"}));
      ASSERT_TRUE(disk_comes_to_rest(store));
    }
    const auto views = client.get_many(names_in(rows), {.promote = promote});
    for (int i = 0; i < rows.count; ++i) EXPECT_TRUE(is_block(views[i]->bytes(), rows[i], 1000));
    EXPECT_FALSE(client.info(rows[0])->in_memory);
  }
}

TEST_P(DiskBatches, GetManyTakesBlocksOfEverySizeAndPlace) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  Words names{"missing", "resident"};
  ASSERT_OK(put_block(client, "resident", 10));
  const std::vector<std::uint64_t> sizes{0, 1, kMiB, 70'000, 999'999, 5 * kMiB + 1, 3, 0};
  for (const std::uint64_t size : sizes)
    ASSERT_OK(put_block(client, names.emplace_back(std::to_string(names.size())), size, kOnDisk));
  const auto views = client.get_many(names);
  EXPECT_EQ(views[0].code(), Code::kNotFound);
  EXPECT_TRUE(is_block(views[1]->bytes(), "resident", 10));
  for (std::size_t i = 2; i < names.size(); ++i)
    EXPECT_TRUE(is_block(views[i]->bytes(), names[i], sizes[i - 2]));
  EXPECT_EQ(client.get_many(names, {.shared_only = true})[3].code(), Code::kNoMemory);
}

TEST_P(DiskBatches, ADamagedCopyFailsOnlyItsOwnGetAndThenMisses) {
  const TestStore store(config(kMiB));
  const Client client = store.attach();
  const Series rows{"row", 6, 1000};
  ASSERT_OK(rows.put(client, kOnDisk));
  for (const int i : {1, 4}) damage_copy_of(store, rows[i]);
  const auto views = client.get_many(names_in(rows));
  for (const int i : {0, 2, 3, 5}) EXPECT_TRUE(is_block(views[i]->bytes(), rows[i], 1000));
  for (const int i : {1, 4}) {
    EXPECT_TRUE(fails_with(views[i], Code::kCorrupt, {"'" + rows[i] + "'", "computed again"}));
    EXPECT_TRUE(fails_with(client.get(rows[i]), Code::kNotFound));
  }
}

TEST_P(DiskBatches, MoreVictimsThanTheBatchesHoldWaitInTheQueue) {
  faults_->reorder_percent = 30;
  const TestStore store(config(4 * kMiB));
  const Client client = store.attach();
  const Series rows{"row", 40'000, 64};
  ASSERT_OK(rows.put(client));
  spill_everything(client, 4 * kMiB);
  const auto views = client.get_many(names_in(rows));
  for (int i = 0; i < rows.count; ++i) ASSERT_TRUE(is_block(views[i]->bytes(), rows[i], 64));
}

TEST(DiskCheck, FindsEachDamagedCopyOnceHoweverManyPassesItTakes) {
  TestStore store(kMiB);
  const Client client = store.attach();
  const Series rows{"row", 1000, 200};
  ASSERT_OK(rows.put(client));
  ASSERT_OK(put_block(client, "own file", 17 * kMiB, kOnDisk));
  spill_everything(client, kMiB);
  for (const int i : {0, 299, 999}) damage_copy_of(store, rows[i]);
  for (const std::size_t copies_per_pass : {7, 300, 1001, 5000}) {
    const auto report = coordinator::check_store(store.name(), kDefaultTimeout, copies_per_pass);
    EXPECT_EQ(report->blocks, 1001U);
    EXPECT_EQ(report->disk_copies, 1001U);
    EXPECT_THAT(report->problems,
                ::testing::UnorderedElementsAre(HasSubstr("'row0'"), HasSubstr("'row299'"),
                                                HasSubstr("'row999'")));
  }
  store.skip_final_check();
}

TEST(DiskCheck, MakesFarFewerSystemCallsThanThereAreCopies) {
  if (!may_trace()) GTEST_SKIP() << "needs ptrace";
  const TestStore store(kMiB);
  ASSERT_OK((Series{"row", 10'000, 200}.put(store.attach())));
  spill_everything(store.attach(), kMiB);
  EXPECT_TRUE(count_system_calls([] {}, [&] { EXPECT_TRUE(store.check()); }, 2000));
}

}  // namespace
}  // namespace spillway::testing
