#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::report {

// A store whose file in /dev/shm is gone, and whose coordinator still serves those attached to it.
struct DeletedStore {
  std::string store;      // "USER/NAME".
  std::string directory;  // Of a persistent one.
  std::int64_t coordinator_pid = 0;

  std::string explanation() const;
};

// Those that this process can see in /proc, and that are served by this program.
std::vector<DeletedStore> find_deleted_stores();

}  // namespace spillway::report
