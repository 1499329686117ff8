#include "tools/bench/spill_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::bench {

void sync_file_systems(const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) {
    const os::Descriptor fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!fd || syncfs(fd.get()) != 0) throw Error(os::io_error(errno, "cannot sync " + directory));
  }
}

void drop_cached_files(const std::vector<std::string>& directories) {
  sync_file_systems(directories);  // Dirty pages cannot be dropped.
  for (const std::string& directory : directories) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
      const os::Descriptor fd(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
      if (!fd) continue;  // The coordinator has just deleted it.
      posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
    }
  }
}

}  // namespace spillway::bench
