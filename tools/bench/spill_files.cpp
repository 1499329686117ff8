#include "tools/bench/spill_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "tools/terminal/output.hpp"

namespace spillway::bench {

void sync_file_systems(const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) {
    const int fd = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const Status synced =
        fd >= 0 && syncfs(fd) == 0 ? Status() : tools::system_failure("cannot sync " + directory);
    if (fd >= 0) close(fd);
    synced.throw_if_error();
  }
}

void drop_cached_files(const std::vector<std::string>& directories) {
  sync_file_systems(directories);  // Dirty pages cannot be dropped.
  for (const std::string& directory : directories) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
      const int fd = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
      if (fd < 0) continue;  // The coordinator has just deleted it.
      posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
      close(fd);
    }
  }
}

}  // namespace spillway::bench
