#include "shm/segment/layout/layout.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "shm/segment/layout/control.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/segment/memory/mapping.hpp"

namespace spillway::segment {
namespace {

template <typename T>
T read_field(std::span<const std::byte> bytes, std::size_t offset) {
  T value{};
  if (offset + sizeof(T) <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof(T));
  return value;
}

}  // namespace

bool within_limits(const Shape& shape) {
  for (const alloc::PoolSize& pool : shape.sizes.pools) {
    // A damaged byte is no valid bool, and must not be read as one.
    if (std::bit_cast<std::uint8_t>(pool.self_sizing) > 1) return false;
    if (pool.unified > alloc::kMaxSize || pool.headroom > alloc::kMaxSize ||
        pool.storage_region > pool.unified || pool.arena() % alloc::kPageSize != 0 ||
        pool.arena() > shape.longest_arena) {
      return false;
    }
  }
  return shape.longest_arena <= 2 * alloc::kMaxSize && shape.longest_arena % kHugePageSize == 0 &&
         shape.sizes.storage_fraction >= 0 && shape.sizes.storage_fraction < 1 &&
         shape.sizes.user <= alloc::kMaxSize && shape.max_blocks >= 1 &&
         shape.max_blocks <= kMaxBlocks && shape.max_workers >= 1 &&
         shape.max_workers <= kMaxWorkers && shape.spill_sub_directories >= 1 &&
         shape.unroll_threshold <= alloc::kMaxSize && shape.unroll_growth > 1;
}

std::uint64_t first_backed_bytes(const Shape& shape, Pool pool) {
  return alloc::round_up(shape.sizes.pool(pool).arena(), kHugePageSize);
}

std::uint64_t first_backed_bytes(const Shape& shape) {
  return first_backed_bytes(shape, Pool::kOnHeap) + first_backed_bytes(shape, Pool::kOffHeap);
}

Layout::Layout(const Shape& shape) : slot_count(kFirstWorkerSlot + shape.max_workers) {
  std::uint64_t end = sizeof(Header);
  const auto next = [&end](std::uint64_t size, std::uint64_t alignment = kHugePageSize) {
    const Region region{alloc::round_up(end, alignment), size};
    end = region.end();
    return region;
  };
  control = next(sizeof(Control), alloc::kPageSize);
  slots = next(slot_count * sizeof(Slot), alloc::kPageSize);
  changed_shards = next(shape.persistent != 0 ? iouring::kShardCount / 8 : 0, 64);
  user = next(shape.sizes.user);
  fixed_size = alloc::round_up(end, kMappingStep);
  arenas = {next(shape.longest_arena), next(shape.longest_arena)};
  pools = {arenas[0].offset, 2 * shape.longest_arena};
  views = next(pools.size);
  // What the directory is at first made for.
  const std::uint64_t expected =
      std::max(first_backed_bytes(shape), shape.sizes.pools[0].self_sizing ? 256 * kMiB : 0);

  const auto describe = [&](Table which, std::vector<Region> columns, std::uint32_t most,
                            std::uint64_t first, std::uint32_t step) {
    tables[static_cast<std::size_t>(which)] = {
        std::move(columns), most, static_cast<std::uint32_t>(std::min<std::uint64_t>(first, most)),
        step};
  };
  // So many rows fill a huge page with keys.
  constexpr std::uint32_t kHugeStep = kHugePageSize / sizeof(BlockKey);
  const std::uint32_t rows = kFirstBlockRow + shape.max_blocks;
  keys = next(rows * sizeof(BlockKey));
  entries = next(rows * sizeof(BlockEntry));
  extents = next(rows * sizeof(ExtentRecord));
  stamps = next(rows * sizeof(std::uint64_t));
  eviction_flags = next(rows * sizeof(std::uint32_t));
  describe(Table::kBlocks, {keys, entries, extents, stamps, eviction_flags}, rows,
           expected >= 256 * kMiB ? kHugeStep : kHugeStep / 4, kHugeStep);
  // Enough for a pool of 1 KiB blocks, whose puts then split no bucket. A table of none
  // could not be split, even for empty pools.
  first_buckets = static_cast<std::uint32_t>(std::bit_floor(std::min<std::uint64_t>(
      {std::max(expected, kKiB) / kKiB, 4 * kMiB, (rows - kRowsOfNoName) / 2})));
  buckets = next(rows * sizeof(std::uint64_t));
  describe(Table::kBuckets, {buckets}, rows,
           std::max(first_buckets, table(Table::kBlocks).first_rows), kHugeStep);
  // Every block may have had a tail of each length in turn.
  const auto tail_rows = static_cast<std::uint32_t>(std::min<std::uint64_t>(
      rows * NameTail::kMostRows * (NameTail::kMostRows + 1) / 2, std::uint64_t{1} << 31U));
  name_tails = next(tail_rows * sizeof(NameTail));
  describe(Table::kNameTails, {name_tails}, tail_rows, 4096, kHugePageSize / sizeof(NameTail));
  constexpr std::uint32_t kGroupRows = kUngrouped + kMaxGroups + 1;
  groups = next(kGroupRows * sizeof(Group));
  group_hits = next(kGroupRows * kStripes * sizeof(GroupHits));
  describe(Table::kGroups, {groups, group_hits}, kGroupRows, 128, 4096);
  tasks = next((kMaxTasks + 1) * sizeof(TaskEntry));
  describe(Table::kTasks, {tasks}, kMaxTasks + 1, 256, 4096);
  staging = next(kMaxStagedFrames * iouring::kFrameSize);
  describe(Table::kStaging, {staging}, kMaxStagedFrames, 4, 4);
  expiries = next(rows * sizeof(std::uint64_t));
  describe(Table::kExpiries, {expiries}, rows, 0, kHugeStep);

  pin_row_stride = alloc::round_up(rows + 2 * alloc::kPageSize, kMappingStep);
  pins = next(slot_count * pin_row_stride);
  total = end + kMappingStep;  // A last page, by which a mapping tries its far end.
}

static_assert(kDirectoryBytesPerBlock ==
              sizeof(BlockKey) + sizeof(BlockEntry) + sizeof(ExtentRecord) + 8 + 4 + 8);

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
  if (magic == kMagic && is_earlier_layout(version)) {
    return Status(Code::kIncompatible,
                  fmt::format("store {} has layout version {}, and this program has {}; end the "
                              "earlier release's workers and its coordinator (with SIGKILL, unless "
                              "it has --keep), and this release's `spillway serve` upgrades it",
                              store, version, kLayoutVersion));
  }
  if (magic == kMagic && version != kLayoutVersion) {
    return Status(Code::kIncompatible,
                  fmt::format("store {} has layout version {}, and this program has {}; use the "
                              "release that started it, or give up its blocks with `spillway stop`",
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
