#pragma once

#include <algorithm>
#include <cstdint>
#include <spillway/spillway.hpp>
#include <string>
#include <string_view>

#include "lines.hpp"

namespace sorting {

// Describes a block of sorted lines, all in one key range.
struct Run {
  std::uint32_t slice = 0;  // Of the input; or kMerged.
  std::uint32_t range = 0;  // Also the rank of the worker that will merge it.
  std::uint64_t number = 0;
  std::uint64_t size = 0;
  std::uint64_t longest_line = 0;

  static constexpr std::uint32_t kMerged = ~0U;

  std::string block_name() const {
    return "sort/run-" + (slice == kMerged ? "merged" : std::to_string(slice)) + "-" +
           std::to_string(range) + "-" + std::to_string(number);
  }
};

// Publishes a run. A StreamWriter takes storage memory as it grows, and goes on to disk by itself
// when the pool has no more. Other workers see nothing until it is sealed.
class RunWriter {
 public:
  RunWriter(const spillway::Client& client, const Run& run)
      : run_(run),
        // A worker that died on this slice may have left a block of the same name.
        block_(client.create_stream(run.block_name(), {.replace = true}).value()),
        lines_([this](std::string_view text) { block_.write(text).throw_if_error(); }) {}
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;

  void add(std::string_view line) {
    lines_.add(line);
    run_.size += line.size() + 1;
    run_.longest_line = std::max<std::uint64_t>(run_.longest_line, line.size());
  }

  Run seal() {
    lines_.flush();
    block_.seal().throw_if_error();
    return run_;
  }

 private:
  Run run_;
  spillway::StreamWriter block_;
  LineWriter lines_;
};

}  // namespace sorting
