#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <memory>

namespace spillway::iouring {

class Device;

// Only kAuto may fall back.
enum class Backend : std::uint8_t { kAuto, kUring, kThreads };
enum class SpillMode : std::uint8_t { kAuto, kDirect, kBuffered };

// A file's times need not survive a power cut, but a directory's entries must.
inline int sync_to_device(int fd) {
  struct stat found{};
  return ::fstat(fd, &found) == 0 && S_ISREG(found.st_mode) ? ::fdatasync(fd) : ::fsync(fd);
}

struct SpillOptions {
  Backend backend = Backend::kAuto;
  SpillMode mode = SpillMode::kAuto;
  bool compress = false;
  std::uint64_t limit = 0;  // 0: until a volume is 95% full.
  std::uint32_t sub_directories = 64;
  // The I/O seam: tests wrap the real device here to inject faults.
  std::function<std::unique_ptr<Device>(std::unique_ptr<Device>)> wrap_device = {};
  // Every sync of a file or a directory, where tests simulate power cuts. Returns as fsync() does.
  std::function<int(int fd)> sync = sync_to_device;
};

}  // namespace spillway::iouring
