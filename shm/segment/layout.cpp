#include "shm/segment/layout.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "shm/segment/backing.hpp"
#include "shm/segment/control.hpp"
#include "shm/segment/version.hpp"

namespace spillway::segment {
namespace {

bool within_limits(const Shape& shape) {
  for (const alloc::PoolSize& pool : shape.sizes.pools) {
    if (pool.unified > alloc::kMaxSize || pool.headroom > alloc::kMaxSize ||
        pool.storage_region > pool.unified || pool.arena() % alloc::kPageSize != 0) {
      return false;
    }
  }
  return shape.sizes.user <= alloc::kMaxSize && shape.max_blocks >= 1 &&
         shape.max_blocks <= kMaxBlocks && shape.max_workers >= 1 &&
         shape.max_workers <= kMaxWorkers && shape.spill_sub_directories >= 1 &&
         shape.unroll_threshold <= alloc::kMaxSize && shape.unroll_growth > 1;
}

template <typename T>
T read_field(std::span<const std::byte> bytes, std::size_t offset) {
  T value{};
  if (offset + sizeof(T) <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof(T));
  return value;
}

}  // namespace

Layout::Layout(const Shape& shape)
    : slot_count(kFirstWorkerSlot + shape.max_workers),
      // Every block and a move's target, a hole beside each, and the allocator's spares.
      extent_count(2 * shape.max_blocks + 16),
      bucket_count(std::bit_ceil(std::uint64_t{shape.max_blocks})),
      // The odd line keeps one block's cells out of a single cache set.
      pin_row_stride(alloc::round_up(shape.max_blocks + 1, 128) + 64) {
  const std::uint64_t on_heap = shape.sizes.pools[0].arena();
  const std::uint64_t off_heap = shape.sizes.pools[1].arena();
  transit_count = on_heap + off_heap < 128 * kMiB ? kMaxTransitCells / 2 : kMaxTransitCells;

  std::uint64_t end = sizeof(Header);
  const auto next = [&end](std::uint64_t size) {
    const std::uint64_t alignment = size >= kHugePageSize ? kHugePageSize : alloc::kPageSize;
    const Region region{alloc::round_up(end, alignment), size};
    end = region.end();
    return region;
  };
  const std::uint64_t block_rows = std::uint64_t{shape.max_blocks} + 1;
  control = next(sizeof(Control));
  slots = next(slot_count * sizeof(Slot));
  buckets = next(bucket_count * sizeof(std::uint64_t));
  transit = next(transit_count * kTransitBufferSize);
  keys = next(block_rows * sizeof(BlockKey));
  stamps = next(block_rows * sizeof(std::uint64_t));
  entries = next(block_rows * sizeof(BlockEntry));
  extents = next((extent_count + std::uint64_t{1}) * sizeof(alloc::Extent));
  name_tails = next(block_rows * sizeof(NameTail));
  groups = next((kUngrouped + kMaxGroups + 1) * sizeof(Group));
  tasks = next((kMaxTasks + 1) * sizeof(TaskEntry));
  pins = next(slot_count * pin_row_stride);
  pools = next(alloc::round_up(on_heap + off_heap, kHugePageSize));
  arenas = {Region{pools.offset, on_heap}, Region{pools.offset + on_heap, off_heap}};
  user = next(shape.sizes.user);
  total = alloc::round_up(end, alloc::kPageSize);
}

Result<Shape> parse_header(std::span<const std::byte> bytes, std::uint64_t file_size,
                           const std::string& store) {
  const auto magic = read_field<std::uint64_t>(bytes, offsetof(Preamble, magic));
  const auto life = read_field<Life>(bytes, offsetof(Preamble, life));
  if (magic == 0 || (magic == kMagic && life != Life::kServing)) {
    return Status(Code::kNoStore,
                  fmt::format("store {} is {}; start it with `spillway serve`", store,
                              life == Life::kStarting ? "not ready" : "stopped"));
  }
  const auto version = read_field<std::uint32_t>(bytes, offsetof(Preamble, layout_version));
  if (magic == kMagic && version != kLayoutVersion) {
    return Status(Code::kIncompatible,
                  fmt::format("store {} has layout version {}, and this program has {}; use the "
                              "release that started it, or `spillway stop` it and serve it again",
                              store, version, kLayoutVersion));
  }
  const auto shape = read_field<Shape>(bytes, offsetof(Header, shape));
  if (magic != kMagic || !within_limits(shape) || Layout(shape).total != file_size) {
    return Status(Code::kCorrupt, fmt::format("the segment of store {} has a damaged header or the "
                                              "wrong size; remove it with `spillway stop`",
                                              store));
  }
  return shape;
}

}  // namespace spillway::segment
