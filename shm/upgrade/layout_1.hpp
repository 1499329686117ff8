#pragma once

#include "shm/upgrade/old_bytes.hpp"

namespace spillway::upgrade {

// The description that a segment of release 0.1.0 would have had.
segment::Description describe_layout_1(OldBytes& bytes);

}  // namespace spillway::upgrade
