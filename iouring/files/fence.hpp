#pragma once

#include <vector>

#include "iouring/files/directories.hpp"
#include "shm/os/descriptor.hpp"
#include "spillway/units.hpp"

namespace spillway::iouring {

// A ring's writes can land after its process has been killed and reaped, over a stream's frame that
// a successor has written again. So a store locks a file in each directory and registers it with
// its ring, which holds the lock until its last request has ended. Whoever gets the locks next
// knows that no old I/O remains.
class Fence {
 public:
  // Skips the directories that fail, unless all do. If the caller has locked the first one's file
  // already, `held` is its descriptor, and that lock is shared.
  static Result<Fence> take(const Directories& directories, Timeout timeout, int held = -1);

  Fence() = default;
  Fence(Fence&&) = default;
  // No I/O may be in flight.
  ~Fence();

  // Whether that directory's file is locked, and has not been deleted.
  bool is_intact(std::size_t directory) const;
  // Locks another in its place, and returns it.
  Result<int> renew(const Directories& directories, std::size_t directory);

  // -1 for a directory that has none.
  std::vector<int> descriptors() const;
  // One for each directory: its locked file, or why it has none.
  const std::vector<Result<os::Descriptor>>& files() const { return files_; }

 private:
  std::vector<Result<os::Descriptor>> files_;
};

}  // namespace spillway::iouring
