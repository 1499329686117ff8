#pragma once

#include <cstdint>
#include <vector>

#include "tools/bench/bench_store.hpp"
#include "tools/bench/latency.hpp"
#include "tools/bench/processes.hpp"
#include "tools/bench/spill_plan.hpp"

// What each worker process does in each phase of measure_spill(). Block ids are dealt out in turn:
// worker r of n puts r, r + n, r + 2n and so on.
namespace spillway::bench {

struct PutRecord {
  Stint stint;
  Latencies stall = {};
  Latencies whole = {};
};

class SpillWorker {
 public:
  SpillWorker(const BenchStore& store, const SpillPlan& plan, Payload& payload,
              const Participant& member)
      : connection_(store.attach()), plan_(plan), payload_(payload), member_(member) {}

  // Paced like the timed puts, but removes its blocks before they fill half of the pool.
  PutRecord put_into_empty_pool();
  PutRecord fill_pool();
  PutRecord put_into_full_pool();

  // These read and check this worker's share of `ids`. The second may run out of time first.
  Stint read_with_prefetch(const std::vector<BlockId>& ids);
  Stint read_for(Duration limit, const std::vector<BlockId>& ids);

 private:
  BlockId id_of(std::uint64_t nth) const;
  // How many of the first `blocks` ids are this worker's.
  std::uint64_t share_of(std::uint64_t blocks) const;
  // Waits until the next put is due. False if the time is up.
  bool pace(const Stint& stint) const;
  void timed_put(BlockId id, PutRecord& record);
  void verify(BlockId id);

  Connection<> connection_;
  const SpillPlan& plan_;
  Payload& payload_;
  Participant member_;
};

// The blocks in the store after those puts, oldest first.
std::vector<BlockId> blocks_left(const SpillPlan& plan, const std::vector<PutRecord>& records);

}  // namespace spillway::bench
