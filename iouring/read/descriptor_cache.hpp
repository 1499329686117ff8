#pragma once

#include <cstdint>
#include <memory>

#include "iouring/read/frames.hpp"

// The spill files that this process keeps open, of all its stores: at most a quarter of `ulimit
// -n`. An open file keeps its volume from being unmounted. So none is kept until the process reads
// often, and from then on a thread closes those that have lain unused for a moment. Thread-safe.
namespace spillway::iouring {

struct FileKey {
  std::uint64_t store = 0;
  std::uint64_t coordinator = 0;  // The next one may use an id again.
  std::uint32_t file = 0;
  bool direct = false;

  auto operator<=>(const FileKey&) const = default;
};

using SharedFile = std::shared_ptr<const SpillFile>;

SharedFile find_open(const FileKey& key);
SharedFile keep_open(const FileKey& key, SpillFile file);
void forget_open(const FileKey& key);

}  // namespace spillway::iouring
