#pragma once

#include "shm/upgrade/old_bytes.hpp"

namespace spillway::upgrade {

// The description of a segment of release 0.2.0, with the members that it lacks worked out.
segment::Description describe_layout_2(OldBytes& bytes);

}  // namespace spillway::upgrade
