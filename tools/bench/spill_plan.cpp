#include "tools/bench/spill_plan.hpp"

#include <limits>

#include "tools/bench/bench_store.hpp"

namespace spillway::bench {
namespace {

constexpr std::uint64_t kDefaultPool = 256 * kMiB;
constexpr std::uint64_t kDefaultPoolsToPut = 4;
constexpr std::uint64_t kPoolsKeptOnDisk = 8;
constexpr std::uint64_t kMaxBlockIds = std::numeric_limits<BlockId>::max() / 2;

// The pool in which blocks of the default level go.
std::uint64_t default_pool_size(const alloc::MemorySettings& memory) {
  const alloc::CarveUp sizes = alloc::carve_up(memory).value();
  const std::uint64_t on_heap = sizes.pool(Pool::kOnHeap).unified;
  return on_heap != 0 ? on_heap : sizes.pool(Pool::kOffHeap).unified;
}

void check_sizes(const SpillWork& work, std::uint64_t pool) {
  if (work.total != 0 && work.duration != Duration::zero()) {
    fail(Code::kInvalidArgument, "give --total or --duration, not both");
  }
  if (work.block_size < Payload::kMinBlockSize) {
    fail(Code::kInvalidArgument,
         "--block-size must be at least " + format_size(Payload::kMinBlockSize));
  }
  if (work.block_size > pool || alloc::charge_for(work.block_size) > pool / 4 / work.workers) {
    fail(Code::kInvalidArgument,
         "a pool of " + format_size(pool) + " does not hold four blocks of " +
             format_size(work.block_size) + " for each of " + std::to_string(work.workers) +
             " workers; raise --memory, or lower --block-size or --workers");
  }
  if (work.total / work.block_size > kMaxBlockIds) {
    fail(Code::kInvalidArgument, "--total is more than " + std::to_string(kMaxBlockIds) +
                                     " blocks; lower it or raise --block-size");
  }
}

}  // namespace

SpillPlan plan_spill(SpillWork work) {
  if (!work.store.memory) work.store.memory = one_pool(kDefaultPool);
  const std::uint64_t pool = default_pool_size(*work.store.memory);
  check_sizes(work, pool);

  SpillPlan plan{.work = std::move(work), .pool = pool};
  const std::uint64_t block_size = plan.work.block_size;
  plan.pool_blocks = pool / alloc::charge_for(block_size);
  std::uint64_t kept = kPoolsKeptOnDisk * plan.pool_blocks;
  if (plan.work.duration != Duration::zero()) {
    plan.timed_blocks = kMaxBlockIds;
  } else {
    plan.timed_blocks = plan.work.total != 0 ? (plan.work.total - 1) / block_size + 1
                                             : kDefaultPoolsToPut * plan.pool_blocks;
    kept = plan.pool_blocks + plan.timed_blocks;
  }
  plan.kept_per_worker = share_among(kept, 0, plan.work.workers);

  coordinator::StoreConfig& store = plan.work.store;
  // One phase's workers may not have been reaped when the next one's attach.
  if (!store.max_workers && plan.work.workers > 100) store.max_workers = 2 * plan.work.workers + 8;
  return plan;
}

}  // namespace spillway::bench
