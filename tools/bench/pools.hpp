#pragma once

#include <algorithm>

#include "tools/bench/bench_store.hpp"
#include "tools/bench/memory_work.hpp"

// The stores on which the in-memory workloads start.
namespace spillway::bench {

inline constexpr PutOptions kDroppable{.level = Level::kMemoryOnlySer};

// A pool that the blocks fill exactly.
inline coordinator::StoreConfig exact_fit(const MemoryWork& work) {
  return {.memory = one_pool(work.blocks * alloc::charge_for(work.block_size)),
          .spill_directories = work.spill_directories};
}

// Far enough from full that nothing is written ahead of an eviction.
inline coordinator::StoreConfig ample_room(const MemoryWork& work) {
  coordinator::StoreConfig config = exact_fit(work);
  config.memory = one_pool(std::max(64 * kMiB, 2 * config.memory->on_heap));
  return config;
}

inline WholeConnection<LongName> fill_pool(const BenchStore& store, Payload& payload,
                                           const Work& work, const PutOptions& options) {
  WholeConnection<LongName> connection(store.attach(), options);
  put_blocks(connection, payload, work);
  if (store.report().blocks != work.blocks) fail(Code::kIo, "the pool did not hold its blocks");
  return connection;
}

inline void read_blocks(const WholeConnection<LongName>& connection, Payload& payload,
                        std::span<const BlockId> order, std::size_t size) {
  for (const BlockId id : order) verify_block(connection, payload, id, size);
}

}  // namespace spillway::bench
