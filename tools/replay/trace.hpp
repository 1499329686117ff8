#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "alloc/sizing.hpp"
#include "spillway/level.hpp"
#include "tools/terminal/json.hpp"

namespace spillway::tools {

enum class TraceOp : std::uint8_t { kPut, kGet, kUnpin, kRemove, kAcquire, kRelease, kEndTask };

struct TraceStep {
  std::string place;  // "FILE:LINE".
  Json request;       // The step's number, its operation and its arguments, to be echoed.
  TraceOp op = TraceOp::kPut;
  std::string block;
  std::uint64_t bytes = 0;
  Level level = Level::kNone;
  std::uint64_t task = 0;
  Pool pool = Pool::kOnHeap;
};

// Recorded results are dropped on reading, so nothing can depend on them.
struct Trace {
  Json header;
  alloc::MemorySettings memory;
  std::vector<TraceStep> steps;
};

// Fails with kInvalidArgument, naming `file` and the line.
Result<Trace> read_trace(std::istream& input, const std::string& file);

}  // namespace spillway::tools
