#pragma once

#include <cstdint>
#include <span>

#include "iouring/read/frames.hpp"

namespace spillway::iouring {

// Neighbouring records of one file, read past the page cache: at this length, filling it and
// copying from it would take longer than the disk does.
class Run {
 public:
  Run(std::uint32_t id, SpillFile direct) : id_(id), file_(std::move(direct)) {}

  // Whether the page cache has this byte, so that it probably has the others too.
  bool is_cached(std::uint64_t offset) const;
  // Reads whole pages in one request. The buffer must lie on pages, and outlive this.
  void fetch(std::uint64_t begin, std::span<std::byte> buffer);
  // From what was fetched, or else from the disk. After false, an ordinary read will tell why.
  bool read_frame(std::uint32_t file, const FramePlace& place, std::span<std::byte> frame) const;

 private:
  std::uint32_t id_;
  SpillFile file_;
  std::uint64_t begin_ = 0;
  std::span<const std::byte> fetched_;
};

}  // namespace spillway::iouring
