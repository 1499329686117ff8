#pragma once

#include <cstdint>
#include <functional>

#include "iouring/device/device.hpp"
#include "iouring/files/errands.hpp"
#include "iouring/files/fence.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/files/watcher.hpp"

namespace spillway::iouring {

// Creates, sizes and copies files, and mends their directories, on a thread that may wait for a
// frozen volume. Each `then` is called in a later poll of the store.
class FileMaker {
 public:
  using Restore = std::function<Status(std::size_t directory)>;

  struct Parts {
    Directories& directories;
    Fence& fence;  // From now on only that thread uses it.
    Device& device;
    Watcher& watcher;
    SpillFiles& files;
    OpenFiles& open;
    Errands& changes;
  };
  FileMaker(const Parts& parts, bool direct, Restore restore)
      : parts_(parts), direct_(direct), restore_(std::move(restore)) {}

  // A sparse file of that size.
  void create(std::size_t directory, std::uint64_t size,
              const std::function<void(Result<std::uint32_t>)>& then);
  // Whether a write up to `end` may start. The file is made longer ahead of need.
  bool make_way(std::uint32_t file, std::uint64_t end);
  // Into a new file, keeping the holes. `progress` is called for each stretch.
  void copy(std::uint32_t from, std::uint32_t to, const std::function<void()>& progress,
            const std::function<void(Status)>& then, std::uint64_t offset = 0);

  // Makes again whatever is missing of a directory. `then` is told whether that was anything.
  void mend(std::size_t directory, const std::function<void(Result<bool>)>& then);
  // Holds back later changes for a moment, so that whoever is deleting the files can finish.
  void pause();

 private:
  void order(std::size_t directory, std::uint64_t size,
             const std::function<void(Result<std::uint32_t>)>& then);

  // On the thread.
  Result<bool> mend_now(std::size_t directory, bool may_replace) const;
  Result<os::Descriptor> create_now(std::uint32_t file, std::uint64_t size) const;

  const Parts parts_;
  const bool direct_;
  const Restore restore_;
  bool pausing_ = false;
};

}  // namespace spillway::iouring
