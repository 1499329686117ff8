#include "run_merger.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "merge.hpp"

namespace sorting {
namespace {

// The private memory of all the runs that are open at once.
constexpr std::uint64_t kMergeBudget = 40 * spillway::kMiB;

// A StreamReader keeps up to 1 MiB of its block, and our LineReader must hold the longest line.
constexpr std::uint64_t cost_of_reading(const Run& run) {
  return std::min(run.size, spillway::kMiB) + LineReader::capacity_for(run.longest_line);
}
static_assert(2 * cost_of_reading({.size = kLongestLine, .longest_line = kLongestLine}) <=
              kMergeBudget);

// get() would show a whole run in place, but all the runs together do not fit in the pool. A stream
// reads a block piece by piece, wherever it is, and brings nothing back into the pool.
LineReader open_run(const spillway::Client& client, const Run& run) {
  auto block =
      std::make_shared<spillway::StreamReader>(client.open_stream(run.block_name()).value());
  // That frees the name now, and the bytes when the reader closes.
  client.remove(run.block_name()).throw_if_error();
  return {[block](std::span<char> into) { return block->read(as_writable_bytes(into)).value(); },
          run.longest_line};
}

// Opens runs from the front of `runs` until they cost `enough`, or the budget is spent.
std::vector<LineReader> open_runs(const spillway::Client& client, std::deque<Run>& runs,
                                  std::uint64_t enough) {
  std::vector<LineReader> readers;
  for (std::uint64_t cost = 0; !runs.empty() && (cost < enough || readers.size() < 2);) {
    cost += cost_of_reading(runs.front());
    if (cost > kMergeBudget) break;
    readers.push_back(open_run(client, runs.front()));
    runs.pop_front();
  }
  return readers;
}

std::uint64_t cost_of_reading_all(const std::deque<Run>& runs) {
  std::uint64_t cost = 0;
  for (const Run& run : runs) cost += cost_of_reading(run);
  return cost;
}

template <typename Writer>
void merge_into(Writer& writer, std::vector<LineReader> readers) {
  for (Merge<LineReader> lines(readers); !lines.done(); lines.pop()) writer.add(lines.front().text);
}

}  // namespace

void merge_runs(const spillway::Client& client, std::deque<Run> runs, Sink output) {
  // While there are too many to open at once, merge some of them into one more run: enough to
  // be rid of the excess, and to pay for reading that run.
  for (std::uint64_t number = 0; cost_of_reading_all(runs) > kMergeBudget; ++number) {
    const std::uint64_t excess = cost_of_reading_all(runs) - kMergeBudget;
    RunWriter merged(client, {.slice = Run::kMerged, .range = runs[0].range, .number = number});
    merge_into(merged, open_runs(client, runs, excess + 2 * spillway::kMiB));
    runs.push_back(merged.seal());
  }
  LineWriter lines(std::move(output));
  merge_into(lines, open_runs(client, runs, kMergeBudget));
  lines.flush();
}

}  // namespace sorting
