// Sorts the lines of a file that may be far larger than memory, as `LC_ALL=C sort` does:
//
//   spillway run -n 2 --off-heap 64m -- spillway-sort IN OUT
//
// That starts a store and two copies of this program, which work like a Spark shuffle:
//
//   1. Each worker sorts one slice of the input in execution memory. Whenever its share of the pool
//      is full, it publishes what it has as blocks called runs, one for each worker's key range.
//   2. Each worker merges the runs of its own key range, whoever wrote them, into its part of the
//      output. The store decides which runs stay in memory and which go to disk.
//
// Read this file, then run_sorter.cpp and run_merger.cpp. The rest is plain sorting and file I/O.
// Spillway's calls return a Result or a Status; value() and throw_if_error() make them throw.

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <spillway/spillway.hpp>

#include "files.hpp"
#include "run_merger.hpp"
#include "run_sorter.hpp"

namespace sorting {
namespace {

struct Job {
  spillway::Client client;
  std::uint32_t rank;  // Which of the workers this is, from 0.
  std::uint32_t workers;
  InputFile input;
  OutputFile output;
};

// Returns the runs of one slice, sorting it first if no other worker has.
//
// Of all the workers that ask get_or_compute() for a name, one runs the function. The others wait
// for as long as that worker lives, however slow it is, and one takes over if it dies.
spillway::ArrayView<Run> runs_of_slice(const Job& job, std::uint32_t slice) {
  const auto sort_slice = [&](spillway::Claim claim) {
    RunSorter sorter(job.client, slice, job.input.key_ranges(job.workers));
    job.input.for_each_line(slice, job.workers, [&](std::string_view line) { sorter.add(line); });
    const std::vector<Run> runs = sorter.finish();

    // The list becomes a block too: an array that other processes read in place.
    auto list = spillway::create_array<Run>(std::move(claim), runs.size()).value();
    std::ranges::copy(runs, list.records().begin());
    return list.seal_to_view();
  };
  const std::string name = "sort/slice-" + std::to_string(slice);
  return spillway::ArrayView<Run>::from(job.client.get_or_compute(name, sort_slice)).value();
}

// A second sort in one store would mistake the blocks of the first for its own.
void sign_in(const Job& job) {
  const spillway::Status put = job.client.put("sort/worker-" + std::to_string(job.rank), "");
  if (put.code() == spillway::Code::kAlreadyExists) {
    throw std::runtime_error("this store has been used for a sort already; use `spillway run`");
  }
  put.throw_if_error();
}

void work(const Job& job) {
  sign_in(job);
  std::deque<Run> mine;
  std::uint64_t bytes_before_mine = 0;
  std::uint64_t bytes_in_all = 0;
  // Our own slice first. By the time that we ask for the others, they are under way or done.
  for (std::uint32_t i = 0; i < job.workers; ++i) {
    for (const Run& run : runs_of_slice(job, (job.rank + i) % job.workers)) {
      if (run.range == job.rank) mine.push_back(run);
      if (run.range < job.rank) bytes_before_mine += run.size;
      bytes_in_all += run.size;
    }
  }
  job.output.resize(bytes_in_all);
  merge_runs(job.client, std::move(mine), job.output.sink_at(bytes_before_mine));
}

// `spillway run` sets these for each worker.
std::uint32_t number_from_environment(const char* variable, std::uint32_t otherwise) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return otherwise;
  const std::string_view text = value;
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0') {
    throw std::runtime_error(std::string(variable) + " is not a number: '" + value + "'");
  }
  return number;
}

Job start_job(const std::string& input_path, const std::string& output_path) {
  const std::uint32_t rank = number_from_environment("SPILLWAY_RANK", 0);
  const std::uint32_t workers = number_from_environment("SPILLWAY_WORKERS", 1);
  if (rank >= workers) throw std::runtime_error("SPILLWAY_RANK must be below SPILLWAY_WORKERS");
  return {.client = spillway::Client::attach().value(),  // To the store in $SPILLWAY_STORE.
          .rank = rank,
          .workers = workers,
          .input = InputFile(input_path),
          .output = OutputFile(output_path, input_path)};
}

}  // namespace
}  // namespace sorting

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: spillway run -n WORKERS --off-heap 64m -- spillway-sort IN OUT\n", stderr);
    return 2;
  }
  try {
    sorting::work(sorting::start_job(argv[1], argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "spillway-sort: %s\n", error.what());
    return 1;
  }
}
