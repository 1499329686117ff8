#pragma once

#include <cstdint>
#include <string>

#include "shm/os/descriptor.hpp"
#include "shm/segment/memory/store_name.hpp"

// Whose a spill directory is, and whether that store still exists.
namespace spillway::coordinator {

// Returns 0 or an errno. Writes nothing if the `owner` file is right already.
int record_owner(const std::string& directory, const segment::StoreName& store);
// While the result is open, the directory counts as in use, and systemd-tmpfiles does not age it.
os::Descriptor hold_directory(const std::string& directory);

struct SpillOwner {
  enum class Fate : std::uint8_t {
    kNotAStore,  // Perhaps Spark's own directory.
    kAlive,
    kGone,
    kUnseen,  // Gone, or unattended where we cannot look.
  };
  Fate fate = Fate::kNotAStore;
  std::string store = {};
  std::string host = {};  // Empty if not recorded.
};

// For a directory of this user's.
SpillOwner find_owner(const std::string& directory);

}  // namespace spillway::coordinator
