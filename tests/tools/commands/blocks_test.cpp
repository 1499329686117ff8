#include "spillway/client.hpp"
#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

class Blocks : public CommandTest {
 protected:
  void SetUp() override { serve({"--memory", "4m"}); }
  void TearDown() override {
    EXPECT_TRUE(exits_with(spillway({"check"}), 0));
    CommandTest::TearDown();
  }

  void put(const std::string& bytes, Words words) const {
    words.insert(words.begin(), "put");
    EXPECT_TRUE(exits_with(spillway(words, {.input = bytes}), 0));
  }
  nlohmann::json listing() const { return nlohmann::json::parse(spillway({"ls", "--json"}).out); }
};

TEST_F(Blocks, FilesAndPipesOfAnySizeComeBackTheSame) {
  for (const std::size_t size : {std::size_t{0}, std::size_t{1}, kMiB + 1, 9 * kMiB + 7}) {
    const std::string bytes = noise(size, size);
    put("", {"file", write_file("in", bytes)});
    EXPECT_TRUE(exits_with(shell("cat $1/in | spillway put pipe"), 0));
    EXPECT_TRUE(spillway({"get", "file"}).out == bytes) << size;
    EXPECT_TRUE(exits_with(spillway({"get", "pipe", file("out")}), 0));
    EXPECT_TRUE(file_contents(file("out")) == bytes) << size;
    EXPECT_TRUE(exits_with(spillway({"rm", "file", "pipe"}), 0));
  }
}

TEST_F(Blocks, AFileThatHidesItsSizeIsStoredWhole) {
  put("", {"a", "/proc/version"});
  EXPECT_EQ(spillway({"get", "a"}).out, file_contents("/proc/version"));
}

TEST_F(Blocks, AMissExitsWithOneAndLeavesTheOutputFileAlone) {
  EXPECT_TRUE(exits_with(spillway({"get", "absent", write_file("out", "mine")}), 1, {"absent"}));
  EXPECT_EQ(file_contents(file("out")), "mine");
}

TEST_F(Blocks, GetReadsTheDiskWhileTheCoordinatorIsStopped) {
  put(noise(2 * kMiB, 1), {"a", "--level", "disk_only"});
  const auto coordinator = static_cast<pid_t>(report().coordinator_pid);
  ASSERT_EQ(kill(coordinator, SIGSTOP), 0);
  EXPECT_TRUE(eventually([&] {
    return file_contents("/proc/" + std::to_string(coordinator) + "/stat").find(") T ") !=
           std::string::npos;
  }));
  const auto result = spillway({"get", "a", write_file("out", "mine"), "--timeout", "100ms"});
  kill(coordinator, SIGCONT);
  EXPECT_TRUE(exits_with(result, 0));
  EXPECT_TRUE(file_contents(file("out")) == noise(2 * kMiB, 1));
}

TEST_F(Blocks, GetWritesThroughToDevicesFifosAndStandardOutput) {
  put("bytes", {"a"});
  EXPECT_EQ(shell("spillway get a /dev/stdout | cat").out, "bytes");
  EXPECT_EQ(shell("printf 'the '; spillway get a /dev/stdout").out, "the bytes");
  EXPECT_EQ(shell("mkfifo $1/fifo; spillway get a $1/fifo & cat $1/fifo; wait").out, "bytes");
  EXPECT_TRUE(std::filesystem::is_fifo(file("fifo")));
  EXPECT_EQ(shell("exec 3<>$1/held; spillway get a /dev/fd/3; cat <&3").out, "bytes");
  EXPECT_TRUE(exits_with(spillway({"get", "a", "/dev/full"}), 3, {"/dev/full"}));
  EXPECT_TRUE(exits_with(spillway({"get", "a", files_.path()}), 7, {"Is a directory"}));
}

TEST_F(Blocks, NoRoomExitsWithThreeAndStoresNothing) {
  write_file("in", noise(5 * kMiB, 1));
  EXPECT_TRUE(exits_with(spillway({"put", "a", file("in"), "--level", "MEMORY_ONLY"}), 3));
  EXPECT_TRUE(exits_with(shell("cat $1/in | spillway put a --level MEMORY_ONLY"), 3));
  EXPECT_TRUE(listing().empty());
}

TEST_F(Blocks, ATakenNameExitsWithFourUnlessItIsReplaced) {
  put("old", {"a"});
  EXPECT_TRUE(exits_with(spillway({"put", "a"}, {.input = "new"}), 4));
  EXPECT_EQ(spillway({"get", "a"}).out, "old");
  put("new", {"a", "--replace"});
  EXPECT_EQ(spillway({"get", "a"}).out, "new");
}

TEST_F(Blocks, GetWaitsForAPutOrExitsWithFive) {
  EXPECT_TRUE(exits_with(spillway({"get", "--wait", "late", "--timeout", "50ms"}), 5, {"late"}));
  auto waiter = start({"get", "late", "--wait", "--timeout", "forever"});
  ASSERT_TRUE(eventually([&] {
    return std::ranges::count(report().workers, "block", &WorkerReport::waiting_for) == 1;
  }));
  put("at last", {"late"});
  EXPECT_EQ(waiter.wait().out, "at last");
}

TEST_F(Blocks, OutputThatCannotBeWrittenIsAnErrorAndHarmsNothing) {
  put("bytes", {"a"});
  EXPECT_TRUE(exits_with(shell("spillway get a >/dev/full"), 3, {"standard output"}));
  EXPECT_TRUE(exits_with(shell("spillway get a >&-"), 7, {"standard output"}));
  EXPECT_TRUE(exits_with(spillway({"get", "a", file("none/out")}), 7, {"none/out"}));
}

TEST_F(Blocks, LsShowsSizePlaceLevelAndGroup) {
  put("12345", {"b", "--group", "days", "--level", "disk_only"});
  put("", {"a"});
  EXPECT_THAT(
      spillway({"ls"}).out,
      ::testing::MatchesRegex(
          "NAME        SIZE  WHERE        LEVEL                  TYPE      AGE      TTL  GROUP\n"
          "a            0 B  memory       MEMORY_AND_DISK_SER    raw   [ .0-9a-z]{7}        -  -\n"
          "b            5 B  disk         DISK_ONLY              raw   [ .0-9a-z]{7}        -  "
          "days\n"));
  auto listed = nlohmann::json::parse(spillway({"ls", "--group", "days", "--json"}).out);
  EXPECT_TRUE(listed[0]["age_seconds"].is_number_integer());
  listed[0].erase("age_seconds");
  EXPECT_EQ(listed.dump(),
            R"([{"group":"days","in_memory":false,"level":"DISK_ONLY","name":"b","on_disk":true,)"
            R"("owned":false,"size":5,"ttl_seconds":null,"type":"raw"}])");
}

TEST_F(Blocks, LsNamesTheTypesThatItKnowsAndGivesOthersInFull) {
  const Client client = Client::attach(report().store).value();
  const std::map<std::string, TypeTag> types{{"numpy", 0x4E554D50594E5059},
                                             {"pickle", 0x50595049434B4C45},
                                             {"MYTYPE01", 0x4D59545950453031},
                                             {"0x7", 7},
                                             {"0xffffffffffffffff", UINT64_MAX}};
  for (const auto& [name, type] : types) ASSERT_OK(client.put(name, "", {.type = type}));
  ASSERT_EQ(listing().size(), types.size());
  for (const auto& block : listing()) EXPECT_EQ(block["type"].dump(), block["name"].dump());
}

TEST_F(Blocks, PutTakesATtlWhichLsShows) {
  put("x", {"week", "--ttl", "7d"});
  put("x", {"gone", "--ttl", "1ms"});
  EXPECT_TRUE(eventually([&] { return report().counters.expirations == 1; }));
  EXPECT_TRUE(exits_with(spillway({"get", "gone"}), 1));
  EXPECT_NEAR(listing()[0]["ttl_seconds"].get<double>(), 7 * 86400, 3600);
  EXPECT_THAT(spillway({"ls"}).out, HasSubstr("7.0 d"));
  EXPECT_THAT(spillway({"status"}).out, HasSubstr("1 expired"));
  for (const char* bad : {"--ttl=0", "--ttl=0.1ms", "--ttl=-5s", "--ttl=soon"})
    EXPECT_TRUE(exits_with(spillway({"put", "a", bad}), 2, {"--ttl"}));
}

TEST_F(Blocks, LsAndRmTakeAPrefixButRmNoEmptyOne) {
  for (const char* name : {"a/1", "a/2", "b/1"}) put("x", {name});
  for (const char* name : {"a/3", "b/2"}) put("x", {name, "--group", "g"});
  EXPECT_EQ(nlohmann::json::parse(spillway({"ls", "--prefix", "a/", "--json"}).out).size(), 3U);
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", ""}), 2, {"every block"}));
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", "", "b/1"}), 2));
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix=", "b/1"}), 2));
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", "a/", "--group", ""}), 2));
  EXPECT_EQ(listing().size(), 5U);
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", "a/", "--group", "g"}), 0));
  EXPECT_EQ(listing().size(), 4U);
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", "a/"}), 0));
  EXPECT_TRUE(exits_with(spillway({"rm", "--prefix", "a/"}), 1, {"a/"}));
  EXPECT_EQ(listing().size(), 2U);
}

TEST_F(Blocks, RmGoesOnPastAMissAndTakesGroups) {
  for (const char* name : {"a", "b", "rdd_1_0", "rdd_1_1", "rdd_2_0"}) put("x", {name});
  EXPECT_TRUE(exits_with(spillway({"rm", "a", "absent", "b"}), 1, {"absent"}));
  EXPECT_TRUE(exits_with(spillway({"rm", "--group", "rdd_1"}), 0));
  EXPECT_TRUE(exits_with(spillway({"rm", "--group", "rdd_1"}), 1, {"rdd_1"}));
  ASSERT_EQ(listing().size(), 1U);
  EXPECT_EQ(listing()[0]["name"].get<std::string>(), "rdd_2_0");
}

TEST_F(Blocks, NamesAreTextWhateverTheyHold) {
  std::set<std::string> names = {
      "../../x",    "a/b",     "%s%n",   "{}", "<script>", "\"quote'", "[a,b]",
      "two\nlines", "\x1b[2J", "--json", "--", "ls",       "猫",       std::string(255, 'n')};
  for (const std::string& name : names) {
    put(name, {"--level", "disk_only", "--group=" + name, "--", name});
    EXPECT_EQ(spillway({"get", "--", name}).out, name);
  }
  const std::string table = spillway({"ls"}).out;
  EXPECT_EQ(std::ranges::count(table, '\n'), std::ssize(names) + 1);
  EXPECT_EQ(table.find('\x1b'), std::string::npos);
  for (const auto& block : listing()) {
    const auto name = block["name"].get<std::string>();
    EXPECT_EQ(block["group"].get<std::string>(), name);
    EXPECT_TRUE(exits_with(spillway({"rm", "--", name}), 0));
    names.erase(name);
  }
  EXPECT_TRUE(names.empty());
  EXPECT_EQ(spillway({"get", "\x1b[2J"}).err.find('\x1b'), std::string::npos);
}

TEST_F(Blocks, ANameThatCannotBeIsWrongUsage) {
  for (const std::string& name : Words{"", std::string(256, 'n'), "caf\xe9"}) {
    EXPECT_TRUE(exits_with(spillway({"put", name}), 2));
  }
}

TEST_F(Blocks, CheckAndGetExitWithSevenOnADamagedSpillFile) {
  put(noise(4 * kMiB, 1), {"victim", "--level", "disk_only"});
  EXPECT_THAT(spillway({"check"}).out, HasSubstr("ok: checked 1 blocks and 1 disk copies"));
  EXPECT_THAT(spillway({"check", "--json"}).out, HasSubstr("\"totals_checked\": true"));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(spill_.path())) {
    if (!entry.is_regular_file() || entry.file_size() < 4 * kMiB) continue;
    std::fstream(entry.path(), std::ios::in | std::ios::out).seekp(3 * kMiB) << "damage";
  }

  const auto checked = spillway({"check", "--json"});
  EXPECT_TRUE(exits_with(checked, 7, {"damaged"}));
  EXPECT_THAT(checked.out, AllOf(HasSubstr("\"ok\": false"), HasSubstr("victim")));
  EXPECT_TRUE(exits_with(spillway({"get", "victim", file("out")}), 7));
  EXPECT_FALSE(std::filesystem::exists(file("out")));
  EXPECT_TRUE(exits_with(spillway({"get", "victim"}), 1));
}

}  // namespace
}  // namespace spillway::testing
