#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

using Usage = CommandTest;

TEST_F(Usage, VersionNamesTheLayoutAndTheSpillFormat) {
  const auto version = spillway({"--version"});
  EXPECT_TRUE(exits_with(version, 0));
  EXPECT_THAT(version.out, ::testing::MatchesRegex(
                               "spillway [0-9.]+ .segment layout [0-9]+, spill format [0-9]+.\n"));
}

TEST_F(Usage, EveryCommandHasHelpWithExamples) {
  const std::string overview = spillway({"--help"}).out;
  for (const std::string command :
       {"serve", "run", "put", "get", "rm", "ls", "check", "backup", "stop", "plan", "replay"}) {
    EXPECT_THAT(overview, HasSubstr("\n  " + command + " "));
    const auto help = spillway({command, "--help"});
    EXPECT_TRUE(exits_with(help, 0));
    EXPECT_THAT(help.out, AllOf(HasSubstr("Usage: spillway " + command), HasSubstr("Examples:")));
  }
}

TEST_F(Usage, WrongUsageExitsWithTwoAndSaysWhy) {
  const std::pair<Words, std::string> mistakes[] = {
      {{}, "Usage: spillway COMMAND"},
      {{"sevre"}, "perhaps for serve"},
      {{"--store", "x", "ls"}, "options go after the command"},
      {{"serve", "--memroy", "1g"}, "perhaps for --memory"},
      {{"serve", "--memory"}, "--memory"},
      {{"serve", "--memory", "lots"}, "'lots' is not a size"},
      {{"serve", "--memory", "0"}, "both pools are empty"},
      {{"serve", "--memory", "1g", "--on-heap", "1g"}, "cannot be combined"},
      {{"serve", "--on-heap", "100m"}, "at least 450.0 MiB"},
      {{"serve", "--io", "aio"}, "auto, uring or threads"},
      {{"serve", "--conf", file("none.conf")}, "No such file"},
      {{"serve", "--conf", files_.path()}, "Is a directory"},
      {{"serve", "--log-level", "loud"}, "--log-level"},
      {{"serve", "--log-file", file("none/log")}, "--log-file"},
      {{"serve", "--detach", "--exit-with", "2147483647"}, "no process 2147483647"},
      {{"run"}, "command is missing"},
      {{"run", "-n", "0", "--", "true"}, "from 1"},
      {{"run", "-n", "9", "--max-workers", "8", "--", "true"}, "--max-workers"},
      {{"put"}, "NAME is missing"},
      {{"put", "a", "--level", "fast"}, "MEMORY_ONLY"},
      {{"put", "a", file("none")}, "No such file"},
      {{"put", "a", files_.path()}, "is a directory"},
      {{"get", "a", "b", "c"}, "unexpected argument 'c'"},
      {{"get", "a", "--timeout", "soon"}, "not a duration"},
      {{"rm"}, "--group"},
      {{"stop", "--store", ""}, "empty"}};
  for (const auto& [words, why] : mistakes) {
    const auto result = spillway(words);
    EXPECT_TRUE(exits_with(result, 2, {why}));
    EXPECT_EQ(result.out, "");
    EXPECT_TRUE(nothing_left());
  }
}

TEST_F(Usage, AMissingStoreExitsWithSixAndIsNamed) {
  for (const Words& words :
       std::vector<Words>{{"put", "a"}, {"get", "a"}, {"rm", "a"}, {"ls"}, {"check"}, {"stop"}}) {
    EXPECT_TRUE(exits_with(spillway(words), 6, {store_}));
  }
}

TEST_F(Usage, ABadStoreNameIsRefusedAndNeverCutShort) {
  for (const std::string& name : Words{std::string(300, 'x'), "..", "../x", "a/b/c", "a\nb"}) {
    EXPECT_TRUE(exits_with(spillway({"serve", "--memory", "4m", "--store", name}), 2));
    EXPECT_TRUE(exits_with(spillway({"ls", "--store", name}), 2));
  }
}

}  // namespace
}  // namespace spillway::testing
