// A trace is read or refused by its file's name, and what is echoed of it reads the same again.

#include <cstddef>
#include <cstdint>
#include <sstream>
#include <string>

#include "tests/fuzz/require.hpp"
#include "tools/replay/trace.hpp"

namespace {

using namespace spillway;

Result<tools::Trace> from_file(const std::string& text) {
  std::istringstream file(text);
  return tools::read_trace(file, "fuzz.jsonl");
}

std::string echo_of(const tools::Trace& trace) {
  std::string echo = tools::json_text(trace.header);
  for (const tools::TraceStep& step : trace.steps) echo += "\n" + tools::json_text(step.request);
  return echo;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto trace = from_file({data, data + size});
  if (!trace) {
    require(trace.code() == Code::kInvalidArgument && trace.message().starts_with("fuzz.jsonl"));
    return 0;
  }
  const std::string echo = echo_of(*trace);
  const auto again = from_file(echo);
  require(again.ok() && echo_of(*again) == echo);
  return 0;
}
