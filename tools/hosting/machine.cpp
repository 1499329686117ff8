#include "tools/hosting/machine.hpp"

#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

#include "iouring/spill_store.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/os/mounts.hpp"

namespace spillway::tools {

SpillVolume inspect_spill_volume(const std::string& directory) {
  std::filesystem::path existing = directory;
  std::error_code unknown;
  while (!exists(existing, unknown) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  struct statfs volume{};
  statfs(existing.c_str(), &volume);
  return {.directory = directory,
          .writable = is_directory(existing, unknown) && access(existing.c_str(), W_OK | X_OK) == 0,
          .in_memory = os::is_kept_in_memory(coordinator::resolved_path(directory)),
          .free_bytes = volume.f_bavail * static_cast<std::uint64_t>(volume.f_frsize),
          .direct_io = iouring::probe_direct_io(existing)};
}

}  // namespace spillway::tools
