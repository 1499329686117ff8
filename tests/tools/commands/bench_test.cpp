#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "spillway/units.hpp"
#include "tests/support/command.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

class BenchCommand : public ::testing::Test {
 protected:
  CommandResult bench(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), "bench");
    arguments.insert(arguments.end(), {"--spill-dir", scratch_.path()});
    CommandResult result = run_spillway(arguments);
    EXPECT_TRUE(std::filesystem::is_empty(scratch_.path()));
    return result;
  }

  nlohmann::json report_of(std::vector<std::string> arguments) const {
    arguments.emplace_back("--json");
    const CommandResult result = bench(arguments);
    EXPECT_EQ(result.status, 0) << result;
    return nlohmann::json::parse(result.out);
  }

 private:
  ScratchDirectory scratch_;
};

TEST_F(BenchCommand, SpillSendsEveryBlockToDiskAndBack) {
  const nlohmann::json report = report_of(
      {"spill", "--memory", "4m", "--block-size", "64k", "--total", "12m", "--workers", "3"});

  EXPECT_EQ(report["put"]["stall"]["count"], 192);
  EXPECT_GE(report["spill"]["bytes"], 8 * kMiB);
  EXPECT_EQ(report["spill"]["latency"]["count"], report["spill"]["blocks"]);
  EXPECT_GT(report["spill"]["blocks_per_submission"], 0);
  EXPECT_GT(report["spill"]["coordinator_cpu_seconds_per_gib"], 0);
  EXPECT_EQ(report["restore"]["bytes"], 16 * kMiB);  // What filled the pool, too.
  EXPECT_GT(report["random"]["blocks"], 0);
  const nlohmann::json& latency = report["restore"]["latency"];
  EXPECT_GT(latency["p50_ns"], 0);
  EXPECT_LE(latency["p50_ns"], latency["p99_ns"]);
  EXPECT_LE(latency["p999_ns"], latency["max_ns"]);
}

TEST_F(BenchCommand, SpillToATmpfsSaysThatNoDeviceWasReached) {
  const CommandResult result =
      run_spillway({"bench", "spill", "--memory", "1m", "--block-size", "64k", "--skip", "random",
                    "--spill-dir", "/dev/shm", "--json"});

  ASSERT_EQ(result.status, 0) << result;
  const nlohmann::json report = nlohmann::json::parse(result.out);
  EXPECT_EQ(report["spill"]["reached_device"], false);
  EXPECT_EQ(report["restore"]["reached_device"], false);
  EXPECT_TRUE(report["random"].is_null());
}

TEST_F(BenchCommand, SpillByTheClockPrintsPercentilesAndHistograms) {
  const CommandResult result = bench({"spill", "--off-heap", "1m", "--block-size", "5000",
                                      "--duration", "500ms", "--rate", "40m"});

  ASSERT_EQ(result.status, 0) << result;
  for (const char* part : {"MiB/s", "reached the device", "blocks per submission", "p99.9",
                           "Put stalled", "Restore latency", "#"}) {
    EXPECT_THAT(result.out, HasSubstr(part));
  }
}

TEST_F(BenchCommand, OpsRunsTheChosenCases) {
  const nlohmann::json cases =
      report_of({"ops", "--only", "put-remove-2,get", "--duration", "1ms"}).at("cases");

  ASSERT_EQ(cases.size(), 2);
  EXPECT_EQ(cases[0]["name"], "get");
  EXPECT_EQ(cases[0]["unit"], "ns");
  EXPECT_GT(cases[0]["value"], 0);
  EXPECT_EQ(cases[1]["name"], "put-remove-2");
}

TEST_F(BenchCommand, BadFlagsAreRefusedWithTheRemedy) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> refusals = {
      {{"spill", "--total", "1m", "--duration", "1s"}, "not both"},
      {{"spill", "--block-size", "1g"}, "raise --memory"},
      {{"spill", "--block-size", "4"}, "at least 8 B"},
      {{"spill", "--total", "0"}, "above 0"},
      {{"spill", "--duration", "forever"}, "such as 10s"},
      {{"spill", "--workers", "0"}, "--workers"},
      {{"ops", "--only", "get,nothing"}, "'nothing' is not one of get,"},
  };
  for (const auto& [arguments, remedy] : refusals) {
    const CommandResult result = bench(arguments);
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(remedy));
  }
}

TEST_F(BenchCommand, AFullDiskGivesAnErrorAndNoFigure) {
  const CommandResult result =
      bench({"spill", "--memory", "4m", "--block-size", "64k", "--spill-limit", "2m"});

  EXPECT_EQ(result.status, 3) << result;
  EXPECT_EQ(result.out, "");
}

}  // namespace
}  // namespace spillway::testing
