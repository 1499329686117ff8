#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include "spillway/view.hpp"

namespace spillway::segment {
class Segment;
}

namespace spillway::detail {

// A view's bytes, writable by this process alone: each page is the pool's until it is written.
class CopyOnWrite {
 public:
  // `view` must outlive the result, as its pin guards the unwritten pages. One that is private
  // already is itself made writable. Null if the process cannot spare a mapping: copy instead.
  static std::unique_ptr<CopyOnWrite> map(const View& view);
  // Both are for these mappings of one store, and need forks held off. After the first they no
  // longer depend on the pool, and after the second they fault.
  static void copy_all_pages(const segment::Segment& segment);
  static void revoke(const segment::Segment& segment);
  // Where in the segment `bytes` come from, if they lie in one of these mappings of it and have
  // not been written to. Where the kernel does not tell, they count as written.
  static std::optional<std::uint64_t> offset_if_unwritten(const segment::Segment& segment,
                                                          std::span<const std::byte> bytes);

  CopyOnWrite(const CopyOnWrite&) = delete;
  CopyOnWrite& operator=(const CopyOnWrite&) = delete;
  ~CopyOnWrite();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Region {
    const segment::Segment* segment;
    std::span<std::byte> addresses;
    std::span<std::byte> pages;  // Those that are mapped.
    std::uint64_t offset;        // Of the first, in the segment.
  };
  // Changes only with forks held off.
  static std::list<Region>& regions();

  explicit CopyOnWrite(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
  std::optional<std::list<Region>::iterator> region_;
};

}  // namespace spillway::detail
