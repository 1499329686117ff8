#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "spillway/task.hpp"

namespace spillway::heap {

// Pages from anywhere in the pool, side by side at an address of their own.
class Region {
 public:
  struct Shape {
    std::uint64_t size;  // Whole system pages.
    std::uint64_t alignment;
    std::uint64_t metadata = 0;  // Private bytes just before it.
  };

  // Fails with kIo, or with kInvalidArgument if the pages' task has ended.
  static Result<std::unique_ptr<Region>> map(std::vector<Page> pages, const Shape& shape);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { unmap(); }

  // Adds the pages at the end. The contents get a new address, but are not copied. Fails as map()
  // does, with nothing changed.
  Status extend(std::vector<Page>& pages, const Shape& shape);
  // Saves the page faults of first use.
  static void populate(std::span<std::byte> bytes);

  std::byte* start() const { return bytes_.data(); }
  std::uint64_t size() const { return bytes_.size(); }
  // Whether it can stand in for a new one, wasting little.
  bool suits(const Shape& shape) const;
  void hide() noexcept;

 private:
  Region() = default;
  void unmap();

  std::vector<Page> pages_;
  std::vector<std::span<std::byte>> pieces_;  // Of the pages, in the order shown.
  std::span<std::byte> bytes_;
  std::uint64_t metadata_ = 0;
};

using Regions = std::vector<std::unique_ptr<Region>>;

}  // namespace spillway::heap
