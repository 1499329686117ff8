#pragma once

#include "tests/support/fixture.hpp"

namespace spillway::testing {

// A store as an earlier release left it, unpacked from layout_*/ under a name and a path of its
// own.
class LeftByOldRelease {
 public:
  explicit LeftByOldRelease(const std::string& state, int layout = 1);
  LeftByOldRelease(const LeftByOldRelease&) = delete;
  LeftByOldRelease& operator=(const LeftByOldRelease&) = delete;
  ~LeftByOldRelease();

  segment::ShmFile file() const;
  StoreConfig config() const;
  CommandResult run(Words words) const;
  // Changes if the segment's bytes or its use of memory do, or a spill file comes or goes.
  std::string fingerprint() const;
  // All that is in /dev/shm under its name.
  Words files_in_shm() const;

  const std::string name = unique_store_name();
  const ScratchDirectory spill;
  std::string id;
  std::string persist;  // Its directory, if it is persistent.
};

}  // namespace spillway::testing
