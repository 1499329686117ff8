#pragma once

#include <string>

namespace spillway::os {

// Whether it is on a tmpfs or a ramfs, or would be. `path` is absolute and has no links. The file
// system itself is not asked, as it may hang.
bool is_kept_in_memory(const std::string& path);

}  // namespace spillway::os
