#pragma once

#include <deque>
#include <spillway/spillway.hpp>

#include "lines.hpp"
#include "run.hpp"

namespace sorting {

// Merges runs of one key range into `output` and removes them, in bounded private memory.
void merge_runs(const spillway::Client& client, std::deque<Run> runs, Sink output);

}  // namespace sorting
