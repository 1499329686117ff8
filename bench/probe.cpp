// Runs one workload for compare.py and prints its figures as JSON, with times in nanoseconds.
// Usage: spillway_probe CASE SPILL_DIR [SHRINK]
//        spillway_probe count put|create|get, as a worker of a store and under Callgrind
#include <cstdio>
#include <exception>
#include <string>

#include "bench/figures_json.hpp"
#include "bench/workloads/batch_work.hpp"
#include "bench/workloads/group_work.hpp"
#include "bench/workloads/line_transfer.hpp"
#include "bench/workloads/sizing_work.hpp"
#include "bench/workloads/spilled_gets.hpp"
#include "bench/workloads/stall_work.hpp"
#include "bench/workloads/writers_work.hpp"
#include "tools/bench/bench_store.hpp"
#include "tools/bench/evicting_work.hpp"

namespace spillway::bench {
namespace {

using bench::figures_of;

// The figure is in milliseconds.
std::string slowest(const std::string& key, const Latencies& latencies) {
  return figure(key, {static_cast<double>(latencies.max) / 1e6, latencies});
}

std::string figures_of(const LockWatch& watch) {
  return slowest("value", watch.holds) + ", " + figure("blind", watch.blind_share());
}

std::string figures_of(const CallTimes& times) {
  return slowest("put", times.put) + ", " + slowest("get", times.get) + ", " +
         slowest("remove", times.remove) + ", " + slowest("remove-group", times.remove_group);
}

// In microseconds: the median of single gets, or the mean for each block of a batch.
std::string figures_of(const SpilledGets& work) {
  const SpilledGetTimes times = measure_spilled_gets(work);
  const double value = work.blocks_per_call == 1 ? times.median_call_us : times.mean_block_us;
  return figure("value", {value, times.calls}) + ", " + figure("mean", times.mean_block_us) + ", " +
         figure("p99", times.p99_call_us) + ", " + figure("reached", times.reached_device ? 1 : 0);
}

// As `replace-1024-2`, by the block's size and the count of processes, or `replace-1024-stops`.
std::optional<std::string> run_writers(const std::string& name,
                                       const std::string& spill_directory) {
  for (const auto& [start, writing] :
       {std::pair<std::string_view, Writing>("replace-", Writing::kReplacing),
        {"evicting-", Writing::kEvicting},
        {"fill-", Writing::kFilling},
        {"grouped-", Writing::kGrouped},
        {"creating-", Writing::kCreating}}) {
    if (!name.starts_with(start)) continue;
    const std::size_t size = std::stoul(name.substr(start.size()));
    const std::size_t bytes = writing == Writing::kEvicting ? 64 * kMiB : 16 * kMiB;
    MemoryWork work{{.block_size = size, .blocks = bytes / std::max(size, kKiB)},
                    {spill_directory}};
    if (name.ends_with("-stops")) {
      work.processes = 2;
      const Stops stops = measure_stops(writing, work);
      return figure("value", 100 * stops.holding_up) + ", " +
             figure("in-lock", 100 * stops.in_lock);
    }
    work.processes = std::stoul(name.substr(name.rfind('-') + 1));
    const WritersTimes times = measure_writers(writing, work);
    return figure("value", times.call) + ", " + figure("least", times.least_share);
  }
  return std::nullopt;
}

std::optional<std::string> run_sizing(const std::string& name, const std::string& spill_directory,
                                      std::uint64_t shrink) {
  if (name == "growth") {
    const GrowthFigures growth = measure_growth(spill_directory, shrink);
    return figure("empty", growth.empty_mib) + ", " + figure("fill", growth.fill) + ", " +
           figure("touch", growth.first_touch) + ", " + figure("return", growth.seconds_to_return);
  }
  if (name == "giving-way") {
    const GivingWay rates = measure_giving_way(spill_directory, shrink);
    return figure("unwritten", rates.unwritten) + ", " + figure("copied", rates.with_copies);
  }
  if (name != "steady") return std::nullopt;
  const auto [self_sizing, given] = measure_steady_state(spill_directory);
  return figure("put", self_sizing.put) + ", " + figure("get", self_sizing.get) + ", " +
         figure("given-put", given.put) + ", " + figure("given-get", given.get);
}

std::string run_case(const std::string& name, const std::string& spill_directory,
                     std::uint64_t shrink) {
  discard_coordinator_logs();
  if (const auto figures = run_writers(name, spill_directory)) return *figures;
  if (const auto figures = run_sizing(name, spill_directory, shrink)) return *figures;
  if (name == "line-transfer") return figure("value", measure_line_transfer());
  const bool roomy = name.starts_with("roomy-");
  if (const bool cold = name.starts_with("cold-"); cold || roomy || name.starts_with("warm-")) {
    const std::size_t block_size = std::stoul(name.substr(name.find('-') + 1));
    return figures_of(measure_random_reads({block_size, cold, shrink, roomy}, spill_directory));
  }
  for (const auto& [known, grouping] :
       {std::pair("group-none", Grouping::kNone), std::pair("group-full", Grouping::kOne),
        std::pair("group-second", Grouping::kOneThenTwo),
        std::pair("group-turns", Grouping::kTwoInTurn)}) {
    if (name == known)
      return figure("value", measure_group_puts(grouping, spill_directory, shrink));
  }
  const auto blocks = [&](std::size_t count, std::size_t size = 64) {
    return MemoryWork{{.block_size = size, .blocks = count}, {spill_directory}};
  };
  const MemoryWork million = blocks(1'000'000);
  if (name == "put") return figure("value", measure_whole_put({small_blocks(), {spill_directory}}));
  if (name == "put-p99" || name == "get-p99") {
    const Call call = name == "put-p99" ? Call::kPut : Call::kGet;
    return figure("value", measure_p99(call, {small_blocks(), {spill_directory}}));
  }
  if (name == "room") return figure("value", measure_puts_with_room(blocks(10'000)));
  if (name == "evict-100k") return figure("value", measure_puts_that_evict(blocks(100'000)));
  if (name == "evict-1m") return figure("value", measure_puts_that_evict(million));
  if (name == "calls") return figures_of(measure_call_times(million));
  if (name == "lock") return figures_of(watch_lock_under_calls(million));
  if (name == "lock-check") return figures_of(watch_lock_under_check(million));
  if (name == "large-random" || name == "large-in-order") {
    const ReadOrder order = name == "large-random" ? ReadOrder::kRandom : ReadOrder::kAsPut;
    return figure("value", measure_large_puts(blocks(1 << 20, 256), 256 * kKiB, order));
  }
  if (name == "spilled-get") return figures_of(SpilledGets{4 * kKiB, 1, true, spill_directory});
  if (name == "spilled-batch" || name == "spilled-batch-private")
    return figures_of(SpilledGets{kKiB, 256, name == "spilled-batch", spill_directory});
  MemoryWork batches = blocks(10'240, kKiB);
  if (name == "batch-memcpy") return figure("value", measure_batch_copies(batches));
  if (name == "batch" || name == "batch-2") {
    batches.processes = name == "batch" ? 1 : 2;
    return figure("value", measure_batch_puts(batches));
  }
  fail(Code::kInvalidArgument, "no case is called " + name);
}

// Callgrind is told to count inside the function of this name, and nowhere else.
[[gnu::noinline]] void counted_loop(const std::function<void()>& loop) {
  loop();
  asm volatile("");  // No tail call, which would look like leaving it.
}

template <typename Worker>
std::string run_counted(bool gets) {
  const Work work = small_blocks();
  const Worker worker(Client::attach().value());
  Payload payload(work.block_size);
  put_round(worker, payload, work);
  if (gets) {
    put_blocks(worker, payload, work);
    const std::vector<BlockId> order = shuffled_ids(work.blocks, 0);
    for (const BlockId id : order) verify_block(worker, payload, id, work.block_size);
    counted_loop([&] {
      for (const BlockId id : order) check_size(worker, id, work.block_size);
    });
  } else {
    counted_loop([&] { put_blocks(worker, payload, work); });
  }
  for (BlockId id = 0; id < work.blocks; ++id) verify_block(worker, payload, id, work.block_size);
  return figure("operations", static_cast<double>(work.blocks));
}

std::string count(const std::string& call) {
  if (call == "create") return run_counted<Connection<>>(false);
  if (call == "put" || call == "get") return run_counted<WholeConnection<>>(call == "get");
  fail(Code::kInvalidArgument, "no call is called " + call);
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  namespace bench = spillway::bench;
  try {
    if (argc != 3 && argc != 4) {
      bench::fail(spillway::Code::kInvalidArgument,
                  "arguments: CASE SPILL_DIR [SHRINK], or count CALL");
    }
    const std::string name = argv[1];
    const std::string json =
        name == "count" ? bench::count(argv[2])
                        : bench::run_case(name, argv[2], argc == 4 ? std::stoul(argv[3]) : 1);
    std::printf("{%s}\n", json.c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
