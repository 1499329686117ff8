#pragma once

#include <string>

#include "tests/support/process.hpp"

namespace spillway::testing {

// A real file system of its own, on a thinly provisioned device, and what may befall it. The
// process must have left the shared mounts. Failures throw.
class LoopVolume {
 public:
  // Whether there are the privileges, and `mkfs` for "ext4" or "xfs".
  static bool is_possible(const std::string& file_system);

  explicit LoopVolume(const std::string& file_system);
  ~LoopVolume();

  const std::string& path() const { return path_; }

  // As another program would, it takes every byte that is free.
  void fill() const;
  void unfill() const;
  // The device refuses to write the blocks that are free now.
  void fail_writes() const;
  void mend_writes() const;
  // What has not reached the device never will, and all calls fail until remount().
  void shut_down() const;
  // Mends the device and empties the page cache. Nothing may be using the volume.
  void remount() const;

 private:
  void mount() const;

  const ScratchDirectory scratch_;
  const std::string backing_ = scratch_.path() + "/backing";
  const std::string image_ = backing_ + "/image";
  const std::string path_ = scratch_.path() + "/volume";
};

}  // namespace spillway::testing
