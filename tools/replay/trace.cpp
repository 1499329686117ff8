#include "tools/replay/trace.hpp"

#include <algorithm>
#include <array>

#include "tools/settings/settings.hpp"
#include "tools/settings/text.hpp"

namespace spillway::tools {
namespace {

// Its bytes are made up in private memory.
constexpr std::uint64_t kLargestTracedBlock = 8 * kGiB;

struct OpShape {
  std::string_view name;
  TraceOp op;
  std::array<std::string_view, 3> arguments;
};

constexpr std::array<OpShape, 7> kOpShapes{{
    {"put", TraceOp::kPut, {"block", "bytes", "level"}},
    {"get", TraceOp::kGet, {"block"}},
    {"unpin", TraceOp::kUnpin, {"block"}},
    {"remove", TraceOp::kRemove, {"block"}},
    {"acquire", TraceOp::kAcquire, {"task", "bytes", "pool"}},
    {"release", TraceOp::kRelease, {"task", "bytes", "pool"}},
    {"end_task", TraceOp::kEndTask, {"task"}},
}};

Status read_argument(const std::string& field, const Json& value, TraceStep& step) {
  const auto must_be = [&](const char* what) {
    return settings::invalid("\"" + field + "\" must be " + what + ", not " +
                             settings::in_quotes(json_text(value)));
  };
  if (field == "bytes" || field == "task") {
    if (!value.is_number_unsigned()) return must_be("a whole number, 0 or more");
    (field == "bytes" ? step.bytes : step.task) = value.get<std::uint64_t>();
    return {};
  }
  if (!value.is_string()) return must_be("a string");
  const auto& text = value.get_ref<const std::string&>();
  if (field == "level") return settings::assign(parse_level(text), step.level);
  if (field == "block") {
    step.block = text;
    return {};
  }
  if (text != "on_heap" && text != "off_heap") return must_be("on_heap or off_heap");
  step.pool = text == "on_heap" ? Pool::kOnHeap : Pool::kOffHeap;
  return {};
}

Status read_step(const Json& line, std::size_t number, TraceStep& step) {
  const Json op = line.value("op", Json());
  const auto* shape =
      std::ranges::find(kOpShapes, op.is_string() ? op.get<std::string>() : "", &OpShape::name);
  if (shape == kOpShapes.end()) {
    return settings::invalid(
        "\"op\" must be put, get, unpin, remove, acquire, release or end_task, not " +
        settings::in_quotes(json_text(op)));
  }
  step.op = shape->op;
  step.request = {{"step", line.value("step", Json(number))}, {"op", op}};
  for (const std::string_view argument : shape->arguments) {
    if (argument.empty()) break;
    const std::string field(argument);
    if (!line.contains(field)) {
      return settings::invalid(std::string(shape->name) + " needs \"" + field + "\"");
    }
    if (Status read = read_argument(field, line[field], step); !read) return read;
    step.request[field] = line[field];
  }
  if (step.op == TraceOp::kPut && step.bytes > kLargestTracedBlock) {
    return settings::invalid("a block in a trace may have at most " +
                             format_size(kLargestTracedBlock));
  }
  return {};
}

Status read_header(Json line, const std::string& file, std::size_t number, Trace& trace) {
  if (!line.contains("settings") || !line["settings"].is_object()) {
    return settings::invalid(file + ":" + std::to_string(number) +
                             ": the first line needs \"settings\", an object of Spark keys");
  }
  std::vector<settings::Property> properties;
  for (const auto& [key, value] : line["settings"].items()) {
    properties.push_back(
        {key, value.is_string() ? value.get<std::string>() : json_text(value), number});
  }
  line.erase("on_heap");
  line.erase("off_heap");
  trace.header = std::move(line);
  return settings::assign(settings::spark_memory(file, properties), trace.memory);
}

// Copying and printing JSON recurse, so nesting beyond any trace's is dropped.
Json parse_shallow(const std::string& text) {
  constexpr int kDeepest = 16;
  const auto shallow = [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; };
  return Json::parse(text, shallow, /*allow_exceptions=*/false);
}

}  // namespace

Result<Trace> read_trace(std::istream& input, const std::string& file) {
  Trace trace;
  std::string text;
  for (std::size_t number = 1; std::getline(input, text); ++number) {
    if (settings::trim(text).empty()) continue;
    const std::string place = file + ":" + std::to_string(number);
    Json line = parse_shallow(text);
    if (!line.is_object()) {
      return settings::invalid(place + ": " + settings::in_quotes(text) +
                               " is not a JSON object; a trace has one on each line, in UTF-8");
    }
    if (trace.header.is_null()) {
      if (Status read = read_header(std::move(line), file, number, trace); !read) return read;
      continue;
    }
    TraceStep& step = trace.steps.emplace_back();
    step.place = place;
    if (const Status read = read_step(line, trace.steps.size(), step); !read) {
      return settings::invalid(place + ": " + read.message());
    }
  }
  if (input.bad()) return settings::invalid("cannot read " + file + "; is it a file?");
  if (trace.header.is_null()) {
    return settings::invalid(file + " is empty; a trace starts with a line of \"settings\"");
  }
  return trace;
}

}  // namespace spillway::tools
