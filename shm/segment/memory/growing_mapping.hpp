#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "alloc/extents.hpp"
#include "shm/segment/memory/mapping.hpp"

namespace spillway::segment {

// Maps parts of a sparse file, each at its offset from one base, so that a table grows in place.
//
// The gaps are not reserved, as `ulimit -v` would count them. Instead the base is drawn at random,
// terabytes from where the kernel places mappings.
class GrowingMapping {
 public:
  // With the first `fixed_size` bytes mapped.
  static Result<GrowingMapping> open(int fd, std::uint64_t fixed_size, std::uint64_t file_size);

  std::byte* base() const { return base_; }
  // Sees that `size` bytes from `offset` are mapped. Both are multiples of kMappingStep.
  Status extend(std::uint64_t offset, std::uint64_t size);
  // The same, but read-only, and at the addresses of the offsets from `place`.
  Status extend_alias(std::uint64_t place, std::uint64_t offset, std::uint64_t size);

 private:
  GrowingMapping(int fd, std::byte* base) : fd_(fd), base_(base) {}
  Status extend(std::uint64_t place, std::uint64_t offset, std::uint64_t size,
                Mapping::Access access);

  int fd_;
  std::byte* base_;
  std::shared_ptr<const alloc::Range> span_;
  std::map<std::uint64_t, std::uint64_t> mapped_;  // Sizes by offset.
  std::vector<Mapping> pieces_;
};

}  // namespace spillway::segment
