#include "shm/coordinator/config.hpp"
#include "shm/coordinator/sizing/ceiling.hpp"
#include "shm/coordinator/startup/shape.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

Result<StorePlan> plan_store(const StoreConfig& config) {
  const Result<segment::Shape> shape = shape_for(config);
  if (!shape) return shape.status();
  const std::uint64_t up_front = segment::Segment::up_front_bytes(*shape);
  // The worst case: each block has a long name, and each worker has pinned the last.
  const std::uint64_t per_block = segment::kDirectoryBytesPerBlock +
                                  segment::NameTail::kMostRows * sizeof(segment::NameTail) +
                                  shape->max_workers;
  alloc::CarveUp sizes = shape->sizes;
  for (alloc::PoolSize& pool : sizes.pools) {
    if (!pool.self_sizing) continue;
    const std::int64_t spare = segment::spare_memory() - static_cast<std::int64_t>(up_front);
    pool = alloc::pool_of(ceiling_for(pool.arena(), spare, shape->longest_arena),
                          sizes.storage_fraction);
    pool.self_sizing = true;
  }
  return StorePlan{
      .sizes = sizes,
      .max_blocks = shape->max_blocks,
      .max_workers = shape->max_workers,
      .capped = config.max_blocks.has_value(),
      .segment_bytes = up_front + shape->sizes.user + config.max_blocks.value_or(0) * per_block,
      .control_bytes = up_front - segment::first_backed_bytes(*shape),
      .up_front_bytes = up_front};
}

}  // namespace spillway::coordinator
