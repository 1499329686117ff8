#pragma once

#include <cstddef>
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
  // As Segment::revoke_views(), for these mappings of it. Needs forks held off.
  static void revoke(const segment::Segment& segment);

  CopyOnWrite(const CopyOnWrite&) = delete;
  CopyOnWrite& operator=(const CopyOnWrite&) = delete;
  ~CopyOnWrite();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Region {
    const segment::Segment* segment;
    std::span<std::byte> addresses;
  };
  // Changes only with forks held off.
  static std::list<Region>& regions();

  explicit CopyOnWrite(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
  std::optional<std::list<Region>::iterator> region_;
};

}  // namespace spillway::detail
