#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "iouring/device/device.hpp"
#include "iouring/files/fence.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/files/watcher.hpp"

namespace spillway::iouring {

// It stays open until the last of its writes has ended.
struct OpenFile {
  std::uint32_t id = 0;
  std::shared_ptr<const os::Descriptor> fd;
};

// Creates and opens files for writing, and mends their directories.
class FileMaker {
 public:
  using Restore = std::function<Status(std::size_t directory)>;

  FileMaker(Directories& directories, SpillFiles& files, Fence& fence, Device& device,
            Watcher& watcher, bool direct, Restore restore)
      : directories_(directories),
        files_(files),
        fence_(fence),
        device_(device),
        watcher_(watcher),
        direct_(direct),
        restore_(std::move(restore)) {}

  // A sparse file of that size, which is held.
  Result<OpenFile> create(std::size_t directory, std::uint64_t size);
  // For a write up to `end`. Fails with kCorrupt if the file is lost.
  Result<OpenFile> open(std::uint32_t file, std::uint64_t end);
  // Makes again whatever is missing of a directory, and says whether that was anything.
  Result<bool> mend(std::size_t directory);

 private:
  int flags() const;

  Directories& directories_;
  SpillFiles& files_;
  Fence& fence_;
  Device& device_;
  Watcher& watcher_;
  const bool direct_;
  const Restore restore_;
};

}  // namespace spillway::iouring
