#include "bench/workloads/group_work.hpp"

#include <sys/resource.h>

#include "tools/bench/bench_store.hpp"
#include "tools/bench/common_work.hpp"

namespace spillway::bench {

Measured measure_group_puts(Grouping grouping, const std::string& spill_directory,
                            std::uint64_t shrink) {
  constexpr std::size_t kSize = 128;
  constexpr Duration kLimit = std::chrono::seconds(2);
  const std::uint64_t pool = 128 * kMiB / shrink;
  const auto blocks = static_cast<BlockId>(pool / kSize);
  const BenchStore store({.memory = one_pool(pool), .spill_directories = {spill_directory}});
  const Connection<> connection(store.attach());
  Payload payload(kSize);
  const auto put = [&](BlockId id) {
    const bool in_turn =
        grouping == Grouping::kTwoInTurn || (grouping == Grouping::kOneThenTwo && id >= blocks);
    const char* group = in_turn && id % 2 != 0 ? "second" : "first";
    connection.client()
        .put(Name(id).text(), payload.of(id, kSize),
             {.group = grouping == Grouping::kNone ? "" : group})
        .throw_if_error();
  };
  const auto cpu_once_written = [&] {
    store.drain();
    return usage_of(RUSAGE_SELF).cpu + store.coordinator_usage().cpu;
  };

  BlockId id = 0;
  while (id < blocks) put(id++);
  Measured measured;
  const Duration before = cpu_once_written();
  for (auto now = Clock::now(), end = now + kLimit; id < blocks + blocks / 2 && now < end;) {
    put(id++);
    const auto begin = std::exchange(now, Clock::now());
    measured.latencies.record(whole_nanoseconds(now - begin));
  }
  measured.value = seconds(cpu_once_written() - before) * 1e6 / (id - blocks);
  for (BlockId last = id - 100; last < id; ++last) verify_block(connection, payload, last, kSize);
  return measured;
}

}  // namespace spillway::bench
