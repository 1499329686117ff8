#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

constexpr const char* kTraces = SPILLWAY_TESTS_DIR "/traces/";

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Words trace_names() {
  Words names;
  for (const auto& entry : std::filesystem::directory_iterator(kTraces)) {
    if (entry.path().extension() == ".jsonl") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

// Results come last on each line: a step's from "result" on, the header's from "on_heap".
std::string without_results(const Words& lines) {
  std::string requests;
  for (const std::string& line : lines) {
    requests += line.substr(0, std::min(line.find(",\"result\":"), line.find(",\"on_heap\":{")));
    requests += "}\n";
  }
  return requests;
}

void expect_every_step(const CommandResult& replayed, const Words& recorded) {
  EXPECT_TRUE(exits_with(replayed, 0));
  const Words observed = lines_of(replayed.out);
  ASSERT_EQ(observed.size(), recorded.size());
  for (std::size_t i = 0; i < recorded.size(); ++i) ASSERT_EQ(observed[i], recorded[i]);
}

class SparkTrace : public CommandTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(SparkTrace, EveryStepMatchesGivenOnlyTheOperations) {
  const Words recorded = lines_of(file_contents(kTraces + GetParam() + ".jsonl"));
  expect_every_step(spillway({"replay", "-"}, {.input = without_results(recorded)}), recorded);
}

INSTANTIATE_TEST_SUITE_P(Recorded, SparkTrace, ::testing::ValuesIn(trace_names()),
                         [](const auto& trace) {
                           std::string name = trace.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

using Replay = CommandTest;

TEST_F(Replay, AllRecordingsAreHere) { EXPECT_EQ(trace_names().size(), 22U); }

TEST_F(Replay, TheShortTracesComeOutAsTheyWentIn) {
  for (const std::string& name : trace_names()) {
    if (name.starts_with("random")) continue;
    const std::string path = kTraces + name + ".jsonl";
    expect_every_step(spillway({"replay", path}), lines_of(file_contents(path)));
  }
}

TEST_F(Replay, WrongRecordedResultsAndAnotherEditorsHabitsChangeNothing) {
  const Words recorded = lines_of(file_contents(std::string(kTraces) + "lru-order.jsonl"));
  std::string saved = "\xef\xbb\xbf";
  for (std::string line : lines_of(without_results(recorded))) {
    const bool header = line.find("settings") != std::string::npos;
    line.insert(1, header ? "" : R"("result":"rejected","evicted":[{"block":"x"}],"on_heap":7,)");
    saved += line + "\r\n\r\n";
  }
  expect_every_step(spillway({"replay", write_file("t", saved), "--io", "threads"}), recorded);
}

TEST_F(Replay, ABadTraceGetsItsLineAndCause) {
  const std::string header = R"({"settings":{"spark.testing.memory":"4194304",)"
                             R"("spark.testing.reservedMemory":"0"}})"
                             "\n";
  const std::pair<std::string, std::string> mistakes[] = {
      {"", "t is empty"},
      {R"({"op":"get"})", "t:1: the first line needs \"settings\""},
      {R"({"settings":{"spark.memory.fraction":"2"}})", "t:1: spark.memory.fraction"},
      {header + "{\"op\":", "t:2: '{\"op\":' is not a JSON object"},
      {header + std::string(100'000, '['), "t:2: "},
      {header + R"({"op":"evict"})", "t:2: \"op\" must be"},
      {header + R"({"op":"get"})", "t:2: get needs \"block\""},
      {header + R"({"op":"put","block":"a","bytes":-1})", "t:2: \"bytes\" must be"},
      {header + R"({"op":"put","block":"a","bytes":1,"level":"X"})", "t:2: unknown storage level"},
      {header + R"({"op":"put","block":"a","bytes":1000000000000,"level":"DISK_ONLY"})", "at most"},
      {header + R"({"op":"release","task":1,"bytes":1,"pool":"heap"})", "t:2: \"pool\" must be"},
      {header + R"({"op":"unpin","block":"a"})", "t:2: block a is not pinned"}};
  for (const auto& [trace, cause] : mistakes) {
    EXPECT_TRUE(exits_with(spillway({"replay", write_file("t", trace)}), 2, {cause}));
  }
  EXPECT_TRUE(exits_with(spillway({"replay", file("none")}), 2, {"No such file"}));
  EXPECT_TRUE(exits_with(spillway({"replay", files_.path()}), 2, {"cannot read"}));
}

}  // namespace
}  // namespace spillway::testing
