#pragma once

#include "iouring/spill_store.hpp"
#include "shm/store/jobs.hpp"

// The store and the spill layer do not know each other, so each has its own type for this.
namespace spillway::coordinator {

inline iouring::Location to_location(const store::DiskCopy& copy) {
  return {copy.file, copy.offset, copy.length};
}
inline store::DiskCopy to_disk_copy(const iouring::Location& at) {
  return {at.file, at.offset, at.length};
}

static_assert(iouring::kFrameSize == segment::kTransitBufferSize);

}  // namespace spillway::coordinator
