#include "tools/operator/status_view.hpp"

#include "tests/report/samples.hpp"

namespace spillway::testing {
namespace {

using tools::status_view;

TEST(StatusView, DrawsAPoolToScaleWithItsProtectedRegion) {
  const std::string view = status_view(sample_report());
  EXPECT_THAT(view, HasSubstr("[" + std::string(28, '#') + "|##++" + std::string(16, '.') +
                              std::string(8, '=') + "] 56.0 MiB"));
  EXPECT_THAT(view, Not(HasSubstr("Off-heap")));
  EXPECT_THAT(view, Not(HasSubstr("!")));
}

TEST(StatusView, UsesNoneOfSparksWordsForAStoreWithOnePoolAndNoTasks) {
  StoreReport report = sample_report();
  report.on_heap.execution_used = 0;
  EXPECT_THAT(status_view(report),
              Not(ContainsRegex("heap|protected|flight|[Dd]irectory|segment|storage|\\|")));
  report.off_heap.unified = kMiB;
  EXPECT_THAT(status_view(report), ContainsRegex("\nOn-heap .*\nOff-heap "));
}

TEST(StatusView, KeepsTheBarsLengthWhenFiguresAreATransactionApart) {
  StoreReport report = sample_report();
  report.on_heap.in_flight = 40 * kMiB;
  report.on_heap.free = 56 * kMiB;
  EXPECT_THAT(status_view(report), ContainsRegex("\\[[#+.=|]{57}\\]"));
}

TEST(StatusView, ShowsTheColumnsOfSparksStorageTab) {
  EXPECT_THAT(status_view(sample_report()),
              ContainsRegex("rdd_1 +MEMORY_AND_DISK +2/8 +25% +0 +2.0 MiB +4.0 MiB +0 +0\n"));
}

TEST(StatusView, ShowsTheDirectoryInPlaceOfTheLimitOnBlocks) {
  StoreReport report = sample_report();
  report.max_blocks = 987'654'321;
  report.most_blocks = 7000;
  report.control_bytes = kMiB;
  const std::string view = status_view(report);
  EXPECT_THAT(view, HasSubstr("1.0 MiB beside the pool, and can grow to list 7000 blocks\n"));
  EXPECT_THAT(view, Not(HasSubstr("987654321")));
}

TEST(StatusView, AlignsWideCharactersAndAbridgesLongNames) {
  StoreReport report = sample_report();
  report.groups = {{"数据数据"}, {"abcdefgh"}};
  EXPECT_THAT(status_view(report), HasSubstr("\n数据数据  NONE"));
  EXPECT_THAT(status_view(report), HasSubstr("\nabcdefgh  NONE"));
  report.groups = {{"first" + std::string(200, 'x') + "last"}};
  EXPECT_THAT(status_view(report), ContainsRegex("\nfirstx{14}\\.\\.\\.x{15}last  NONE"));
}

TEST(StatusView, OrdersEqualGroupsByTheNumbersInTheirNames) {
  StoreReport report = sample_report();
  report.groups = {{"rdd_10"}, {"rdd_2"}};
  EXPECT_THAT(status_view(report), ContainsRegex("\nrdd_2 .*\nrdd_10 "));
}

TEST(StatusView, ShowsTheLagOfAPersistentStoreAndEvictionFromDisk) {
  StoreReport report = sample_report();
  report.persistence.directory = "/kept";
  EXPECT_THAT(status_view(report), HasSubstr("Kept in   /kept; all is saved\n"));
  report.persistence.unsaved_ms = 2500;
  report.disk.when_full = "evict";
  report.counters.disk_evictions = 3;
  EXPECT_THAT(status_view(report), HasSubstr("the last 2.5 s are not saved"));
  EXPECT_THAT(status_view(report), HasSubstr("evicts when full, 3 evicted"));
}

StoreReport crowded_report() {
  StoreReport report = sample_report();
  report.groups.resize(30'000);
  for (std::size_t i = 0; i < report.groups.size(); ++i) {
    report.groups[i] = {.name = "g" + std::to_string(i), .memory_bytes = i};
  }
  report.workers.resize(200, report.workers[0]);
  report.workers[150].command = "hoarder";
  report.workers[150].execution_bytes = kMiB;
  return report;
}

TEST(StatusView, ListsOnlyTheLargestOfVeryManyGroups) {
  const std::string view = status_view(crowded_report());
  EXPECT_THAT(view, HasSubstr("DISK HITS\ng29999 "));
  EXPECT_THAT(view, HasSubstr("and 29980 more groups"));
  EXPECT_EQ(occurrences(view, "loader"), 199);
}

TEST(StatusView, FitsAScreenAndKeepsTheWorkerThatHoldsMost) {
  const StoreReport report = crowded_report();
  const std::string view = status_view(report, {.screen = tools::ScreenSize{24, 80}});
  EXPECT_EQ(occurrences(view, "\n"), 24);
  EXPECT_THAT(view, HasSubstr("g29999"));
  EXPECT_THAT(view, HasSubstr("hoarder"));
  EXPECT_THAT(view, HasSubstr("more workers"));
  EXPECT_EQ(occurrences(status_view(report, {.screen = tools::ScreenSize{2, 1}}), "\n"), 2);
}

TEST(StatusView, WrapsANoticeToTheScreenWithoutLosingWords) {
  StoreReport report = sample_report();
  report.persistence.damage = "there was no " + std::string(50, 'x') + " here";
  EXPECT_THAT(status_view(report, {.screen = tools::ScreenSize{50, 30}}),
              HasSubstr("! On opening, there was no\n  " + std::string(50, 'x') + "\n  here.\n"));
}

TEST(StatusView, LetsNoControlCharacterThrough) {
  StoreReport report = sample_report();
  const std::string hostile = "\x1b[2J\r\xff%n{}";
  report.groups[0].name = report.workers[0].command = hostile;
  report.disk.last_error = hostile;
  report.failures = {{"put", "limit", 1, 0, 200, hostile, hostile}};
  report.disk.last_error_age_seconds = 0;
  report.emptied_groups = {{.name = hostile, .missing_blocks = 1, .last_loss_age_seconds = 0}};
  report.sizing.hit_rate_without_groups = 1;
  report.sizing.stale_group = hostile;
  const std::string view = status_view(report);
  EXPECT_EQ(view.find_first_of("\x1b\r\xff"), std::string::npos);
  EXPECT_EQ(occurrences(view, "%n{}"), 8);
}

TEST(StatusView, NamesALockHolderOnlyIfNothingMoves) {
  StoreReport earlier = sample_report();
  earlier.lock_holder_pid = 200;
  StoreReport now = earlier;
  EXPECT_THAT(status_view(now, {.earlier = &earlier}),
              HasSubstr("Pid 200 (loader) holds the lock"));
  ++now.counters.puts;
  EXPECT_THAT(status_view(now, {.earlier = &earlier}), Not(HasSubstr("holds the lock")));
}

TEST(StatusView, GivesRatesSinceTheEarlierReport) {
  const StoreReport earlier = sample_report();
  StoreReport now = earlier;
  now.counters = {.puts = 10, .memory_hits = 30, .misses = 10};
  now.disk.spilled_bytes = 6 * kMiB;
  EXPECT_THAT(status_view(now, {.earlier = &earlier, .seconds_since = 2}),
              HasSubstr("5 puts/s, 20 gets/s, spilling 3.0 MiB/s, restoring 0 B/s"));
}

}  // namespace
}  // namespace spillway::testing
