#include "shm/coordinator/config.hpp"

#include "shm/coordinator/shape.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

Result<StorePlan> plan_store(const StoreConfig& config) {
  const Result<segment::Shape> shape = shape_for(config);
  if (!shape) return shape.status();
  return StorePlan{shape->sizes, shape->max_blocks, shape->max_workers,
                   segment::Layout(*shape).total, segment::Segment::up_front_bytes(*shape)};
}

}  // namespace spillway::coordinator
