#pragma once

#include "tests/hazards/fixture.hpp"

namespace spillway::testing {

// A store as release 0.1.0 left it, unpacked from layout_1/ under a name and a path of its own.
class LeftByOldRelease {
 public:
  explicit LeftByOldRelease(const std::string& state);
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
};

}  // namespace spillway::testing
