#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

class Plan : public CommandTest {
 protected:
  std::uint64_t figure(Words flags, const std::string& pointer,
                       const CommandOptions& options = {}) const {
    flags.insert(flags.begin(), {"plan", "--json"});
    return nlohmann::json::parse(spillway(flags, options).out)
        .at(nlohmann::json::json_pointer(pointer));
  }
};

TEST_F(Plan, SparksSizesAreSparksToTheByte) {
  const Words sizes = {"--on-heap", "1g", "--off-heap", "512m"};
  EXPECT_EQ(figure(sizes, "/on_heap/unified"), 455501414U);
  EXPECT_EQ(figure(sizes, "/on_heap/storage_region"), 227750707U);
  EXPECT_EQ(figure(sizes, "/off_heap/unified"), 512 * kMiB);
}

TEST_F(Plan, WithNoSizeThePoolsSizeThemselves) {
  for (const Words& flags :
       {Words(), Words{"--memory", "auto"}, Words{"--storage-fraction", "0.25"}}) {
    EXPECT_LE(figure(flags, "/up_front_bytes"), 32 * kMiB);
    EXPECT_GT(figure(flags, "/off_heap/unified"), 32 * kMiB);
  }
  EXPECT_THAT(spillway({"plan"}).out, AllOf(HasSubstr("sizes itself"), HasSubstr("289.6 MiB")));
  EXPECT_TRUE(nothing_left());
}

TEST_F(Plan, ReadsARealSparkFileUnderVariablesAndFlags) {
  const std::string conf = SPILLWAY_TESTS_DIR "/tools/spark-defaults.conf";
  EXPECT_EQ(figure({"--conf", conf}, "/on_heap/unified"), (2048 - 300) * kMiB * 3 / 4);
  EXPECT_EQ(figure({}, "/off_heap/storage_region", {.environment = {{"SPILLWAY_CONF", conf}}}),
            64 * kMiB);
  const CommandOptions variable{.environment = {{"SPILLWAY_OFF_HEAP", "8m"}}};
  EXPECT_EQ(figure({"--conf", conf}, "/off_heap/unified", variable), 8 * kMiB);
  EXPECT_EQ(figure({"--conf", conf, "--off-heap=1.5 MiB"}, "/off_heap/unified", variable),
            1536 * kKiB);
}

TEST_F(Plan, SharesExecutionMemoryAmongTasks) {
  const Words flags = {"--memory", "64m", "--tasks", "4"};
  EXPECT_EQ(figure(flags, "/on_heap/task_share/most"), 16 * kMiB);
  EXPECT_EQ(figure(flags, "/on_heap/task_share/least"), 8 * kMiB);
  EXPECT_EQ(figure(flags, "/on_heap/task_share_when_cached/most"), 8 * kMiB);
}

TEST_F(Plan, SaysWhatTheDirectoryTakesAndMayTake) {
  const Words capped = {"--memory", "4m", "--max-blocks", "1000"};
  EXPECT_EQ(figure(capped, "/directory/most_blocks"), 1000U);
  EXPECT_EQ(figure(capped, "/directory/bytes_per_block"), 180U);
  EXPECT_LT(figure(capped, "/directory/up_front_bytes"), figure(capped, "/up_front_bytes"));
  EXPECT_THAT(spillway({"plan", "--json", "--max-blocks", "9"}).out, HasSubstr("\"capped\": true"));
  EXPECT_THAT(spillway({"plan", "--json"}).out, HasSubstr("\"capped\": false"));
  EXPECT_GT(figure({"--memory", "4m"}, "/directory/most_blocks"), 65'536U);
  EXPECT_THAT(spillway({"plan", "--memory", "4m"}).out,
              AllOf(HasSubstr("180 bytes a block: here up to"), HasSubstr("directory's growth")));
}

TEST_F(Plan, WarnsOfWhatWillNotWork) {
  const auto plan = spillway({"plan", "--memory", "64t", "--spill-dir", "/dev/shm/" + store_,
                              "--spill-dir", write_file("plain", "")});
  EXPECT_TRUE(exits_with(plan, 0));
  EXPECT_THAT(plan.out,
              AllOf(HasSubstr("DOES NOT FIT"), HasSubstr("--shm-size"),
                    HasSubstr(store_ + " is in RAM"), HasSubstr("plain is not a directory")));
  EXPECT_FALSE(std::filesystem::exists("/dev/shm/" + store_));
}

TEST_F(Plan, FindsTheMemoryLimitOfACgroupAboveOursAndServeKeepsToIt) {
  if (!may_mount()) GTEST_SKIP() << "needs the privilege to mount";
  const auto limit_to_32m = [] {
    if (!mount_private_tmpfs("/sys/fs/cgroup", "size=1m")) _exit(1);
    std::filesystem::create_directory("/sys/fs/cgroup/memory");
    std::ofstream("/sys/fs/cgroup/memory.max") << 32 * kMiB;
    std::ofstream("/sys/fs/cgroup/memory/memory.limit_in_bytes") << 32 * kMiB;
  };
  EXPECT_THAT(spillway({"plan", "--memory", "64m"}, {.prepare = limit_to_32m}).out,
              HasSubstr("32.0 MiB: DOES NOT FIT"));
  EXPECT_TRUE(exits_with(spillway({"serve", "--memory", "64m"}, {.prepare = limit_to_32m}), 3,
                         {"needs 7", "cgroup has 32.0 MiB left of its limit of 32.0 MiB"}));
  EXPECT_TRUE(
      exits_with(spillway({"run", "--memory", "64m", "--", "true"}, {.prepare = limit_to_32m}), 3,
                 {"cgroup"}));
}

}  // namespace
}  // namespace spillway::testing
