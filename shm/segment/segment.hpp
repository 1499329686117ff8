#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "shm/segment/control.hpp"
#include "shm/segment/layout.hpp"
#include "shm/segment/mapping.hpp"
#include "shm/segment/shm_file.hpp"

namespace spillway::segment {

enum class Table : std::uint8_t { kBlocks, kExtents, kNameTails, kGroups, kTasks };

// A store's segment, mapped into this process.
class Segment {
 public:
  // Fails as ShmFile::open() and parse_header() do.
  static Result<std::shared_ptr<Segment>> open(std::string_view store);
  static Result<std::shared_ptr<Segment>> open(const ShmFile& file);
  // Sizes, backs and lays out a file that holds only a preamble. It is not yet serving.
  static Result<std::shared_ptr<Segment>> create(const ShmFile& file, const Shape& shape);
  static std::uint64_t up_front_bytes(const Shape& shape);

  Segment(ShmFile shm_file, const Shape& fixed_shape, Mapping whole, Mapping read_only_pools);

  std::byte* writable(std::uint64_t offset) const { return whole_.data() + offset; }
  const std::byte* read_only(std::uint64_t offset) const {
    return read_only_pools_.data() + (offset - layout.pools.offset);
  }
  std::span<std::byte> transit_buffer(std::size_t cell) const {
    return {writable(layout.transit.offset + cell * kTransitBufferSize), kTransitBufferSize};
  }
  std::atomic<std::uint8_t>* pin_row(Id slot) const {
    return at<std::atomic<std::uint8_t>>(layout.pins) + slot * layout.pin_row_stride;
  }
  PoolControl& pool(Pool which) const { return control.pools[static_cast<std::size_t>(which)]; }
  bool stopped() const { return preamble.life.load(std::memory_order_relaxed) == Life::kStopped; }

  Status back(Region region) const;
  // Backs more of a table, unless it has reached its limit. The caller has the lock.
  Status grow(Table table) const;
  alloc::Slab& slab(Table table) const;

  const ShmFile file;
  const Shape shape;
  const Layout layout;

 private:
  const Mapping whole_;
  const Mapping read_only_pools_;

  template <typename T>
  T* at(Region region) const {
    return reinterpret_cast<T*>(writable(region.offset));
  }
  static Result<std::shared_ptr<Segment>> map(const ShmFile& file, const Shape& shape);
  Status back_up_front() const;
  void format() const;

 public:
  Preamble& preamble = at<Header>({})->preamble;
  Control& control = *at<Control>(layout.control);
  Slot* const slots = at<Slot>(layout.slots);
  // A version in the upper half, the first block in the lower. Published after commit.
  std::atomic<std::uint64_t>* const buckets = at<std::atomic<std::uint64_t>>(layout.buckets);
  BlockKey* const keys = at<BlockKey>(layout.keys);
  // When each block was last used. Any reader writes it; it is never rolled back.
  std::atomic<std::uint64_t>* const stamps = at<std::atomic<std::uint64_t>>(layout.stamps);
  BlockEntry* const entries = at<BlockEntry>(layout.entries);
  alloc::Extent* const extents = at<alloc::Extent>(layout.extents);
  NameTail* const name_tails = at<NameTail>(layout.name_tails);
  Group* const groups = at<Group>(layout.groups);
  TaskEntry* const tasks = at<TaskEntry>(layout.tasks);
};

}  // namespace spillway::segment
