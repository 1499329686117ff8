#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

class RunCommand : public CommandTest {
 protected:
  RunningCommand start_job(Words flags, const std::string& text) const {
    flags.insert(flags.begin(), {"run", "--memory", "4m"});
    flags.emplace_back("--");
    for (const std::string& word : script(text)) flags.push_back(word);
    return start(flags);
  }

  static bool has_printed_lines(const RunningCommand& job, int lines) {
    return eventually([&] { return std::ranges::count(job.out(), '\n') >= lines; });
  }
};

TEST_F(RunCommand, CopiesShareAStoreThatGoesWithThem) {
  const auto result = start_job({"-n", "3"}, R"(
    echo "$SPILLWAY_RANK/$SPILLWAY_WORKERS" | spillway put $SPILLWAY_RANK --level disk_only
    [ $SPILLWAY_RANK = 0 ] || exit 0
    echo $SPILLWAY_STORE > $1/store
    for rank in 0 1 2; do spillway get --wait $rank; done)")
                          .wait();
  EXPECT_TRUE(exits_with(result, 0));
  EXPECT_EQ(result.out, "0/3\n1/3\n2/3\n");
  EXPECT_EQ(result.err, "");
  std::string store;
  std::ifstream(file("store")) >> store;
  EXPECT_NE(store, store_);
  EXPECT_FALSE(exists(store));
  EXPECT_TRUE(nothing_left());
}

TEST_F(RunCommand, TheCommandsWordsArriveAsTheyWereTyped) {
  const Words command = {"printf", "%s|", "-n", "[a,b]",    "--help",
                         "",       "++",  "--", "--memory", "ls"};
  for (Words words : std::vector<Words>{{"run", "--memory=4m"}, {"run", "--memory=4m", "--"}}) {
    words.insert(words.end(), command.begin(), command.end());
    EXPECT_EQ(spillway(words).out, "-n|[a,b]|--help||++|--|--memory|ls|");
  }
}

TEST_F(RunCommand, TheFirstFailureIsReturnedAndTheOthersAreNotLeftWaiting) {
  const auto result = start_job({"-n", "2", "--grace", "0"}, R"(
    [ $SPILLWAY_RANK = 1 ] && exit 42
    spillway get never --wait --timeout forever; exit 9)")
                          .wait();
  EXPECT_TRUE(exits_with(result, 42, {"rank 1 ended with status 42"}));
}

TEST_F(RunCommand, ACopyThatIgnoresSigtermIsKilled) {
  const auto result = start_job({"-n", "2", "--grace", "0"}, R"(
    [ $SPILLWAY_RANK = 1 ] && spillway get deaf --wait && kill -9 $$
    trap '' TERM; spillway put deaf; exec sleep 1000)")
                          .wait();
  EXPECT_TRUE(exits_with(result, 128 + SIGKILL));
}

TEST_F(RunCommand, WithinTheGraceTheOthersMayFinish) {
  const auto result = start_job({"-n", "2", "--grace", "forever"}, R"(
    [ $SPILLWAY_RANK = 1 ] && echo $$ | spillway put pid && exit 42
    while kill -0 $(spillway get pid --wait); do sleep 0.01; done; sleep 0.1; echo done; exit 9)")
                          .wait();
  EXPECT_TRUE(exits_with(result, 42));
  EXPECT_EQ(result.out, "done\n");
}

TEST_F(RunCommand, AMissingProgramExitsAsInAShell) {
  EXPECT_TRUE(exits_with(spillway({"run", "--memory", "4m", file("none")}), 127, {"cannot run"}));
  EXPECT_TRUE(exits_with(spillway({"run", "--memory", "4m", write_file("text", "")}), 126));
}

TEST_F(RunCommand, SignalsReachEveryCopyWhileTheStoreStillWorks) {
  auto job = start_job({"-n", "2"}, R"(
    trap 'spillway put $SPILLWAY_RANK --level disk_only && echo saved; exit 0' TERM
    echo ready; while :; do sleep 0.02; done)");
  ASSERT_TRUE(has_printed_lines(job, 2));
  kill(job.pid(), SIGTERM);
  EXPECT_TRUE(exits_with(job.wait(), 0));
  EXPECT_EQ(job.out(), "ready\nready\nsaved\nsaved\n");
}

TEST_F(RunCommand, KillingRunLeavesNoProcessSegmentOrFile) {
  auto job = start_job({"--store", store_},
                       "echo x | spillway put a --level disk_only; sleep 1000 & echo $$ $!; wait");
  ASSERT_TRUE(has_printed_lines(job, 1));
  pid_t copy = 0;
  pid_t grandchild = 0;
  std::istringstream(job.out()) >> copy >> grandchild;
  const auto coordinator = static_cast<pid_t>(report().coordinator_pid);
  ASSERT_TRUE(is_running(copy) && is_running(grandchild) && is_running(coordinator));

  kill(job.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] {
    return nothing_left() && !is_running(copy) && !is_running(grandchild) &&
           !is_running(coordinator);
  }));
}

TEST_F(RunCommand, AKilledCoordinatorIsReplacedAndNoBlockIsLost) {
  auto job = start_job({"--store", store_}, R"(
    echo before | spillway put a --level disk_only; echo ready
    spillway get after --wait --timeout forever && spillway get a && spillway check >&2)");
  ASSERT_TRUE(has_printed_lines(job, 1));
  for (std::uint64_t starts = 2; starts <= 3; ++starts) {
    const std::int64_t killed = report().coordinator_pid;
    kill(static_cast<pid_t>(killed), SIGKILL);
    ASSERT_TRUE(eventually([&] {
      const StoreReport now = report();
      return now.counters.coordinator_starts == starts && now.coordinator_pid != killed;
    }));
  }
  EXPECT_TRUE(
      exits_with(spillway({"put", "after", "--level", "disk_only"}, {.input = "after\n"}), 0));
  EXPECT_TRUE(exits_with(job.wait(), 0));
  EXPECT_EQ(job.out(), "ready\nafter\nbefore\n");
  EXPECT_TRUE(nothing_left());
}

TEST_F(RunCommand, AStoppedStoreIsNotStartedAgain) {
  EXPECT_TRUE(exits_with(start_job({}, "spillway stop && sleep 0.7 && spillway ls").wait(), 6));
}

TEST_F(RunCommand, AStoreThatExistsIsLeftAlone) {
  serve();
  EXPECT_TRUE(exits_with(start_job({"--store", store_}, "true").wait(), 4, {store_}));
  EXPECT_TRUE(exits_with(spillway({"put", "a"}), 0));
}

TEST_F(RunCommand, TheSummarySaysWhatWasCachedSpilledAndRestored) {
  write_file("in", noise(2 * kMiB, 1));
  const auto result =
      start_job({"--summary"},
                "spillway put a; spillway put b $1/in --level disk_only; spillway get b $1/out")
          .wait();
  EXPECT_TRUE(exits_with(result, 0));
  EXPECT_THAT(result.err,
              ::testing::ContainsRegex("cached +2 blocks put.*spilled +1 blocks, 2.0 MiB"
                                       ".*restored +1 blocks, 2.0 MiB"));
  EXPECT_EQ(result.out, "");
}

}  // namespace
}  // namespace spillway::testing
