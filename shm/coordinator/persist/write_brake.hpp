#pragma once

#include <cstdint>

#include "shm/coordinator/ration.hpp"

namespace spillway::coordinator {

// Writers can replace blocks faster than syncs and repacking give the old copies' space back. So a
// write starts only if it fits below a mark, and repacking only if it fits in a reserve above that.
class WriteBrake {
 public:
  // In bytes.
  struct Reading {
    std::uint64_t live = 0;  // The records of all blocks, written or not.
    std::uint64_t used = 0;
    std::uint64_t being_written = 0;
    std::uint64_t held = 0;
    bool space_is_returning = false;  // Without a further write, or round of repacking.
    bool wants_repacking = false;
  };

  Ration update(const Reading& now);
  // Whether the disk was near the mark, or past it, at the last update().
  bool is_tight() const { return tight_; }

  // Space returns a pack at a time, and the reserve has room for the live records of two.
  static std::uint64_t pack_size(std::uint64_t live);

 private:
  std::uint64_t mark_ = UINT64_MAX;
  std::uint64_t used_ = 0;
  bool tight_ = false;
};

}  // namespace spillway::coordinator
