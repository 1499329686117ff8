#include <nlohmann/json.hpp>

#include "tests/report/samples.hpp"

namespace spillway::testing {
namespace {

nlohmann::json parsed(const StoreReport& report) { return nlohmann::json::parse(to_json(report)); }

TEST(ReportJson, HasBothPoolsAndASchemaVersion) {
  const auto json = parsed(sample_report());
  EXPECT_EQ(json["schema_version"], 1);
  EXPECT_EQ(json["on_heap"]["unified"], 56 * kMiB);
  EXPECT_EQ(json["on_heap"]["storage_region"], 28 * kMiB);
  EXPECT_EQ(json["off_heap"]["unified"], 0);
  EXPECT_EQ(json["groups"][0]["level"], "MEMORY_AND_DISK");
  EXPECT_TRUE(json["lock_holder_pid"].is_null());
}

TEST(ReportJson, FractionCachedCountsDeclaredBlocksOrElsePresentOnes) {
  StoreReport report = sample_report();
  report.groups = {{"declared", Level::kMemoryOnly, 4, 2, 8},
                   {"undeclared", Level::kMemoryOnly, 4, 2, 0},
                   {"outgrown", Level::kMemoryOnly, 4, 4, 2},
                   {"empty"}};
  const auto json = parsed(report);
  std::vector<double> fractions;
  for (const auto& group : json["groups"]) fractions.push_back(group["fraction_cached"]);
  EXPECT_THAT(fractions, ::testing::ElementsAre(0.25, 0.5, 1, 0));
}

TEST(ReportJson, PercentilesAreBucketEdgesUpToTheMaximumAndNullWithoutSamples) {
  const auto disk = parsed(sample_report())["disk"];
  EXPECT_EQ(disk["write_latency"]["p90_ns"], 100'000);
  EXPECT_EQ(disk["write_latency"]["p99_ns"], 2'000'000);
  EXPECT_EQ(disk["write_latency"]["p999_ns"], 60'000'000);
  EXPECT_TRUE(disk["restore_latency"]["p50_ns"].is_null());
}

TEST(ReportJson, KeepsNamesExactlyAndReplacesBytesThatAreNotUtf8) {
  StoreReport report = sample_report();
  report.workers[0].command = "cut \xe6\x95";
  report.disk.directories = {"/latin\xe9/x"};
  for (const std::string& name : kHostileNames) {
    report.groups[0].name = name;
    EXPECT_EQ(parsed(report)["groups"][0]["name"], name);
  }
  EXPECT_EQ(parsed(report)["workers"][0]["command"], "cut \ufffd");
  EXPECT_EQ(parsed(report)["disk"]["directories"][0], "/latin\ufffd/x");
}

TEST(ReportJson, EveryKeyIsInTheManual) {
  const std::string manual = monitoring_manual();
  StoreReport report = sample_report();
  report.failures.resize(1);
  report.persistence.directory = "/kept";
  const auto leaves = parsed(report).flatten();
  for (const auto& leaf : leaves.items()) {
    for (nlohmann::json::json_pointer path(leaf.key()); !path.empty(); path.pop_back()) {
      if (std::isdigit(path.back().front()) != 0) continue;
      EXPECT_NE(manual.find("`" + path.back() + "`"), std::string::npos) << path.back();
    }
  }
}

}  // namespace
}  // namespace spillway::testing
