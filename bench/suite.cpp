// The workloads of `spillway bench`, swept over block sizes, block counts and processes.
// They fork their workers and time themselves, so Time is per operation and CPU means nothing.
// Usage: spillway_bench [--benchmark_...] [SPILL_DIR]
#include <benchmark/benchmark.h>

#include <algorithm>
#include <exception>

#include "tools/bench/evicting_work.hpp"
#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"
#include "tools/bench/spill_work.hpp"

namespace spillway::bench {
namespace {

using benchmark::State;
using benchmark::internal::Benchmark;

bool any_case_failed = false;
std::vector<std::string> spill_directories;

// `measure` returns nanoseconds per operation.
template <typename Measure>
void report(State& state, const Measure& measure) {
  for ([[maybe_unused]] auto once : state) {
    try {
      state.SetIterationTime(measure() / 1e9);
    } catch (const std::exception& error) {
      any_case_failed = true;
      state.SkipWithError(error.what());
      break;
    }
  }
}

std::size_t argument(const State& state) { return static_cast<std::size_t>(state.range()); }

using MemoryMeasure = double (*)(const MemoryWork&);

void by_size(State& state, MemoryMeasure measure) {
  const std::size_t size = argument(state);
  const Work work{.block_size = size, .blocks = std::min(small_blocks().blocks, 64 * kMiB / size)};
  report(state, [&] { return measure({work, spill_directories}); });
}

void by_blocks(State& state, MemoryMeasure measure) {
  report(state, [&] {
    return measure({{.block_size = 64, .blocks = argument(state)}, spill_directories});
  });
}

void by_processes(State& state, MemoryMeasure measure) {
  report(state, [&] { return measure({small_blocks(argument(state)), spill_directories}); });
}

void spill(State& state) {
  report(state, [&] {
    const SpillOutcome outcome = measure_spill({.store = {.spill_directories = spill_directories},
                                                .block_size = argument(state),
                                                .total = 512 * kMiB,
                                                .random_gets = false});
    state.counters["spill_MiB/s"] = outcome.spill.rate();
    state.counters["restore_MiB/s"] = outcome.restore->rate();
    state.counters["stall_p99_ns"] =
        static_cast<double>(figures::percentile_ns(outcome.put_stall, 990).value_or(0));
    const bool on_device = outcome.spill.reached_device() && outcome.restore->reached_device();
    state.SetLabel(on_device ? "reached the device" : "did not reach the device");
    return Timing{outcome.spill.blocks, outcome.spill.elapsed}.nanoseconds_each();
  });
}

void sweep(Benchmark* family, const char* parameter, std::initializer_list<std::uint64_t> values) {
  family->ArgName(parameter)->UseManualTime()->Iterations(1);
  for (const std::uint64_t value : values) family->Arg(static_cast<std::int64_t>(value));
}

void register_cases() {
  using benchmark::RegisterBenchmark;
  const auto sizes = {std::uint64_t{64}, kKiB, 64 * kKiB, 4 * kMiB};
  sweep(RegisterBenchmark("get", by_size, measure_get), "size", sizes);
  sweep(RegisterBenchmark("create_copy_seal", by_size, measure_put), "size", sizes);
  sweep(RegisterBenchmark("put_remove", by_size, measure_put_and_remove), "size", sizes);

  sweep(RegisterBenchmark("get", by_processes, measure_get), "processes", {2, 4});
  sweep(RegisterBenchmark("put_remove", by_processes, measure_put_and_remove), "processes",
        {2, 4, 16});

  const std::initializer_list<std::uint64_t> counts = {10'000, 100'000, 1'000'000};
  sweep(RegisterBenchmark("get", by_blocks, measure_get_when_full), "blocks", counts);
  sweep(RegisterBenchmark("evicting_put", by_blocks, measure_evicting_put), "blocks", counts);
  sweep(RegisterBenchmark("refused_put", by_blocks, measure_refused_put), "blocks", counts);

  sweep(RegisterBenchmark("spill", spill), "size", {4 * kKiB, 64 * kKiB, 4 * kMiB});
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc == 2 && argv[1][0] != '-') {
    spillway::bench::spill_directories = {argv[1]};
  } else if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  spillway::bench::discard_coordinator_logs();
  spillway::bench::register_cases();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return spillway::bench::any_case_failed ? 1 : 0;
}
