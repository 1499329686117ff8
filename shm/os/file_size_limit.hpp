#pragma once

#include <sys/resource.h>

#include <cstdint>

namespace spillway::os {

// `ulimit -f`, in bytes. Making a file any longer raises SIGXFSZ, however sparse it is.
inline std::uint64_t file_size_limit() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace spillway::os
