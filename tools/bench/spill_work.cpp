#include "tools/bench/spill_work.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <random>

#include "tools/bench/spill_files.hpp"
#include "tools/bench/spill_workers.hpp"

namespace spillway::bench {
namespace {

constexpr Duration kRandomGetsLimit = std::chrono::seconds(2);
constexpr Duration kSampleLimit = std::chrono::milliseconds(200);
constexpr Duration kProgressInterval = std::chrono::milliseconds(250);
constexpr std::size_t kPayloadVariety = 4 * kMiB;

struct Reading {
  DiskReport disk;
  CoordinatorUsage usage;
  WorkerUsage workers = usage_of(RUSAGE_CHILDREN);  // Those that have ended.
};

LatencyReport merged(const std::vector<PutRecord>& records, Latencies PutRecord::* which) {
  Latencies all = {};
  for (const PutRecord& record : records) all.add(record.*which);
  return figures::latency_report(all);
}

class SpillRun {
 public:
  explicit SpillRun(const SpillWork& work)
      : plan_(plan_spill(work)),
        store_(plan_.work.store),
        payload_(work.block_size, kPayloadVariety) {}

  SpillOutcome run() {
    SpillOutcome outcome;
    outcome.pool = plan_.pool;
    outcome.empty_pool_put =
        merged(in_workers("empty pool", std::mem_fn(&SpillWorker::put_into_empty_pool)),
               &PutRecord::whole);
    in_workers("fill", std::mem_fn(&SpillWorker::fill_pool));
    std::vector<BlockId> ids = blocks_left(plan_, spill(outcome));
    if (plan_.work.restore) {
      outcome.restore =
          read_back("restore", [&](SpillWorker& worker) { return worker.read_with_prefetch(ids); });
    }
    std::ranges::shuffle(ids, std::mt19937_64());
    if (plan_.work.random_gets) {
      outcome.random_gets = read_back("random gets", [&](SpillWorker& worker) {
        return worker.read_for(kRandomGetsLimit, ids);
      });
    }
    if (!outcome.restore && !outcome.random_gets) {  // Then at least a sample is checked.
      in_workers("check", [&](SpillWorker& worker) { return worker.read_for(kSampleLimit, ids); });
    }
    outcome.disk = store_.report().disk;
    return outcome;
  }

 private:
  template <typename Phase>
  std::vector<std::invoke_result_t<Phase, SpillWorker&>> in_workers(std::string_view name,
                                                                    const Phase& phase) {
    const auto moved = [&] {
      const DiskReport disk = store_.report().disk;
      return disk.spilled_bytes + disk.restored_bytes;
    };
    const std::uint64_t moved_before = moved();
    const auto begin = Clock::now();
    auto next_progress = begin + kProgressInterval;
    return collect_from_processes(
        plan_.work.workers,
        [&](const Participant& member) {
          SpillWorker worker(store_, plan_, payload_, member);
          return phase(worker);
        },
        [&] {
          if (!plan_.work.on_progress || Clock::now() < next_progress) return;
          plan_.work.on_progress(name, moved() - moved_before, Clock::now() - begin);
          next_progress = Clock::now() + kProgressInterval;
        });
  }

  std::vector<PutRecord> spill(SpillOutcome& outcome) {
    sync_file_systems(store_.drain().directories);
    const Reading before{store_.drain(), store_.coordinator_usage()};
    std::vector<PutRecord> records =
        in_workers("spill", std::mem_fn(&SpillWorker::put_into_full_pool));
    // Read first: a write that ends after the sync has begun may not be covered by it.
    const DiskReport after = store_.drain();
    const auto drained = Clock::now();
    sync_file_systems(after.directories);
    const auto synced = Clock::now();
    const CoordinatorUsage usage = store_.coordinator_usage();

    std::vector<Stint> stints;
    stints.reserve(records.size());
    for (const PutRecord& record : records) stints.push_back(record.stint);
    const Timing puts = together(stints);
    outcome.spill = {.blocks = after.spilled_blocks - before.disk.spilled_blocks,
                     .bytes = after.spilled_bytes - before.disk.spilled_bytes,
                     .elapsed = synced - std::ranges::min(stints, {}, &Stint::begin).begin,
                     .coordinator_cpu = usage.cpu - before.usage.cpu,
                     .device_bytes = usage.device_bytes_written - before.usage.device_bytes_written,
                     .latency = recorded_between(before.disk.write_latency, after.write_latency)};
    if (outcome.spill.blocks == 0) {
      fail(Code::kInvalidArgument,
           "too little was put for anything to spill; raise --total, "
           "--duration or --rate");
    }
    outcome.sync_time = synced - drained;
    outcome.blocks_per_submission =
        static_cast<double>(outcome.spill.blocks) /
        static_cast<double>(after.write_submissions - before.disk.write_submissions);
    outcome.put_rate = mib_per_second(puts.operations * plan_.work.block_size, puts.elapsed);
    outcome.put_stall = merged(records, &PutRecord::stall);
    outcome.put = merged(records, &PutRecord::whole);
    return records;
  }

  template <typename Phase>
  Transfer read_back(std::string_view name, const Phase& phase) {
    // So that reads are neither hits, in the pool or the page cache, nor mixed with writes.
    drop_cached_files(store_.empty_pool(plan_.pool));
    const Reading before{store_.report().disk, store_.coordinator_usage()};
    const Timing gets = together(in_workers(name, phase));
    const Reading after{store_.report().disk, store_.coordinator_usage()};
    // Neither a block that was restored twice nor one that was found in memory adds to the rate.
    const std::uint64_t blocks =
        std::min(gets.operations, after.disk.restored_blocks - before.disk.restored_blocks);
    if (blocks == 0) fail(Code::kIo, "no block was read back from the disk");
    return {.blocks = blocks,
            .bytes = blocks * plan_.work.block_size,
            .elapsed = gets.elapsed,
            .coordinator_cpu = after.usage.cpu - before.usage.cpu,
            .reader_cpu = after.workers.cpu - before.workers.cpu,
            .device_bytes = after.usage.device_bytes_read - before.usage.device_bytes_read +
                            after.workers.device_bytes_read - before.workers.device_bytes_read,
            .latency = recorded_between(before.disk.restore_latency, after.disk.restore_latency)};
  }

  SpillPlan plan_;
  BenchStore store_;
  Payload payload_;
};

}  // namespace

SpillOutcome measure_spill(const SpillWork& work) { return SpillRun(work).run(); }

}  // namespace spillway::bench
