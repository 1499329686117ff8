#include "tools/bench/evicting_work.hpp"

#include <algorithm>

#include "tools/bench/pools.hpp"

namespace spillway::bench {
namespace {

// `run` makes the put that it is given.
template <typename Run>
Timing time_evicting_puts(const MemoryWork& work, const Run& run) {
  const BenchStore store(exact_fit(work));
  Payload payload(work.block_size);
  const auto connection = fill_pool(store, payload, work, kDroppable);
  // Otherwise victims would come in the order of their addresses, which flatters a large store.
  read_blocks(connection, payload, shuffled_ids(work.blocks, 0), work.block_size);
  auto id = static_cast<BlockId>(work.blocks);
  Timing timing;
  // At least one turnover, so that reordering after those gets is spread as it is in real use.
  while (timing.operations < work.blocks) {
    const Stint stint = repeat_for(work.duration, [&] {
      run([&] { connection.put(id, payload.of(id, work.block_size)); });
      ++id;
    });
    timing.operations += stint.operations;
    timing.elapsed += stint.end - stint.begin;
  }
  verify_block(connection, payload, id - 1, work.block_size);
  if (store.report().counters.evictions != timing.operations) {
    fail(Code::kIo, "puts into a full pool did not evict one block each");
  }
  return timing;
}

}  // namespace

double measure_evicting_put(const MemoryWork& work) {
  return time_evicting_puts(work, [](const auto& put) { put(); }).nanoseconds_each();
}

Measured measure_puts_that_evict(const MemoryWork& work) {
  Measured measured{.value = measure_evicting_put(work)};
  time_evicting_puts(work, [&](const auto& put) { record_time(measured.latencies, put); });
  return measured;
}

Measured measure_puts_with_room(const MemoryWork& work) {
  const BenchStore store(ample_room(work));
  const auto connect = [&] { return WholeConnection<LongName>(store.attach(), kDroppable); };
  Measured measured{.value = time_puts(connect, work).nanoseconds_each()};
  Payload payload(work.block_size);
  const auto connection = connect();
  put_round(connection, payload, work);
  for (BlockId id = 0; id < work.blocks; ++id) {
    record_time(measured.latencies, [&] { connection.put(id, payload.of(id, work.block_size)); });
  }
  return measured;
}

Measured measure_large_puts(const MemoryWork& work, std::size_t size, ReadOrder order) {
  const BenchStore store(exact_fit(work));
  Payload payload(size);
  const auto connection = fill_pool(store, payload, work, kDroppable);
  std::vector<BlockId> ids = shuffled_ids(work.blocks, 0);
  if (order == ReadOrder::kAsPut) std::ranges::sort(ids);
  read_blocks(connection, payload, ids, work.block_size);

  const std::size_t puts = std::max<std::size_t>(1, work.blocks * work.block_size / 16 / size);
  const auto first = static_cast<BlockId>(work.blocks);
  Measured measured;
  const auto begin = Clock::now();
  for (BlockId id = first; id < first + puts; ++id) {
    record_time(measured.latencies, [&] { connection.put(id, payload.of(id, size)); });
  }
  measured.value = mib_per_second(puts * size, Clock::now() - begin);
  for (BlockId id = first; id < first + puts; ++id) verify_block(connection, payload, id, size);
  return measured;
}

}  // namespace spillway::bench
