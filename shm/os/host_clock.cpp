#include "shm/os/host_clock.hpp"

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace spillway::os {
namespace {

using std::chrono::nanoseconds;

// Nothing if it may be told later, as when descriptors have run out.
std::optional<nanoseconds> read_monotonic_offset() {
  // The file is about the namespace of our children. One that has only made that is still outside.
  std::error_code absent;
  if (!std::filesystem::equivalent("/proc/self/ns/time", "/proc/self/ns/time_for_children", absent))
    return nanoseconds::zero();
  std::ifstream offsets("/proc/self/timens_offsets");
  std::string clock;  // The monotonic one comes first.
  nanoseconds::rep seconds = 0;
  nanoseconds::rep rest = 0;
  if (!(offsets >> clock >> seconds >> rest)) return std::nullopt;
  return std::chrono::seconds(seconds) + nanoseconds(rest);
}

}  // namespace

// A fork, setns() or a restored checkpoint can change the namespace. The wall clock has none, so
// that shows as a jump between the two clocks.
nanoseconds monotonic_offset() {
  static thread_local nanoseconds offset{};
  static thread_local std::optional<nanoseconds> gap_when_read;
  const nanoseconds gap = std::chrono::system_clock::now().time_since_epoch() -
                          std::chrono::steady_clock::now().time_since_epoch();
  if (gap_when_read && std::chrono::abs(gap - *gap_when_read) < std::chrono::milliseconds(1))
    return offset;
  if (const std::optional<nanoseconds> read = read_monotonic_offset()) {
    offset = *read;
    gap_when_read = gap;
  }
  return offset;
}

}  // namespace spillway::os
