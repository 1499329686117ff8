#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace spillway::iouring {

class Device;

// Only kAuto may fall back.
enum class Backend : std::uint8_t { kAuto, kUring, kThreads };
enum class SpillMode : std::uint8_t { kAuto, kDirect, kBuffered };

struct SpillOptions {
  Backend backend = Backend::kAuto;
  SpillMode mode = SpillMode::kAuto;
  bool compress = false;
  std::uint64_t limit = 0;  // 0: until a volume is 95% full.
  std::uint32_t sub_directories = 64;
  // The I/O seam: tests wrap the real device here to inject faults.
  std::function<std::unique_ptr<Device>(std::unique_ptr<Device>)> wrap_device = {};
};

}  // namespace spillway::iouring
