#include "shm/report/metrics.hpp"

#include <sstream>

#include "tests/report/samples.hpp"

namespace spillway::testing {
namespace {

using report::to_metrics;

TEST(Metrics, HistogramsAreCumulativeAndInSeconds) {
  const std::string text = report::to_metrics(sample_report());
  for (const char* sample :
       {"_bucket{le=\"6.5536e-05\"} 0\n", "_bucket{le=\"0.000131072\"} 90\n",
        "_bucket{le=\"0.002097152\"} 99\n", "_bucket{le=\"+Inf\"} 100\n", "_sum 0.087\n"}) {
    EXPECT_THAT(text, HasSubstr(std::string("spillway_write_latency_seconds") + sample));
  }
}

TEST(Metrics, SeriesDoNotGrowWithGroupsOrWorkers) {
  const auto lines_with = [](std::size_t count) {
    StoreReport report = sample_report();
    report.workers[0].private_bytes = 1;
    report.workers.resize(count, WorkerReport(report.workers[0]));
    for (std::size_t i = 0; i < count; ++i) report.groups.push_back({std::to_string(i)});
    return occurrences(report::to_metrics(report), "\n");
  };
  EXPECT_EQ(lines_with(50), lines_with(5000));
}

TEST(Metrics, GivePrivateBytesInAllAndForEachWorkerThatHasSome) {
  StoreReport report = sample_report();
  report.workers.resize(3);
  report.workers[0].private_bytes = 5;
  report.workers[1].private_bytes = 7;
  const std::string text = report::to_metrics(report);
  EXPECT_THAT(text, HasSubstr("\nspillway_private_bytes 12\n"));
  EXPECT_THAT(text, HasSubstr("spillway_worker_private_bytes{slot=\"1\",pid=\"200\"} 5\n"));
  EXPECT_EQ(occurrences(text, "\nspillway_worker_private_bytes{"), 2);
}

TEST(Metrics, GiveTheLagOfSavesAndEachWayThatABlockGoes) {
  StoreReport report = sample_report();
  report.persistence.directory = "/kept";
  report.persistence.unsaved_ms = 2500;
  report.counters = {.expirations = 2, .disk_evictions = 3};
  report.groups[0].lost_blocks = 4;
  for (const char* sample : {"unsaved_seconds 2.5", "expirations_total 2", "disk_evictions_total 3",
                             "group_lost_blocks{group=\"rdd_1\"} 4"}) {
    EXPECT_THAT(to_metrics(report), HasSubstr(std::string("\nspillway_") + sample + "\n"));
  }
}

TEST(Metrics, IncludeASmallGroupThatIsBusyOrHasLostAll) {
  StoreReport report = sample_report();
  for (int i = 0; i < 50; ++i)
    report.groups.push_back({.name = std::to_string(i), .memory_bytes = 1});
  report.groups.push_back({.name = "busy", .disk_hits = 7});
  report.emptied_groups = {{.name = "gone", .lost_blocks = 3}};
  EXPECT_THAT(to_metrics(report), HasSubstr("{group=\"busy\",result=\"disk_hit\"} 7\n"));
  EXPECT_THAT(to_metrics(report), HasSubstr("group_lost_blocks{group=\"gone\"} 3\n"));
}

TEST(Metrics, NamesThatLookAlikeOnceEscapedRepeatNoSeries) {
  StoreReport report = sample_report();
  report.groups = {{"a\nb"}, {"a\\nb"}};
  EXPECT_EQ(occurrences(report::to_metrics(report), "spillway_group_disk_bytes{group=\"a\\\\nb\"}"),
            1);
}

TEST(Metrics, EveryFamilyIsInTheManual) {
  const std::string manual = monitoring_manual();
  const std::string prefix = "# TYPE spillway_";
  std::istringstream lines(report::to_metrics(sample_report()));
  int families = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(prefix)) continue;
    const std::string name = line.substr(prefix.size(), line.rfind(' ') - prefix.size());
    EXPECT_NE(manual.find("`" + name + "`"), std::string::npos) << name;
    ++families;
  }
  EXPECT_GT(families, 0);
}

}  // namespace
}  // namespace spillway::testing
