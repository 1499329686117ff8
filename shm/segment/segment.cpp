#include "shm/segment/segment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "shm/os/system_error.hpp"
#include "shm/segment/backing.hpp"

namespace spillway::segment {
namespace {

constexpr std::array kAllTables{Table::kBlocks, Table::kExtents, Table::kNameTails, Table::kGroups,
                                Table::kTasks};
// Backed at start, so that a small store still works after others have filled /dev/shm.
constexpr Id kPinRowsUpFront = 16;

struct TableExtent {
  std::vector<Region> columns;
  std::uint64_t rows;  // Of each column, row 0 included.
  std::uint32_t first_step;
  std::uint32_t step;

  Id limit() const { return static_cast<Id>(rows - 1); }
  Region through(const Region& column, Id last) const {
    return {column.offset, column.size / rows * (last + std::uint64_t{1})};
  }
};

TableExtent extent_of(Table table, const Shape& shape, const Layout& layout) {
  const std::uint64_t block_rows = std::uint64_t{shape.max_blocks} + 1;
  // In a large store the first step fills a huge page with keys.
  const std::uint32_t first_blocks = layout.pools.size >= 256 * kMiB ? 32768 : 8192;
  switch (table) {
    case Table::kBlocks:
      return {{layout.keys, layout.stamps, layout.entries}, block_rows, first_blocks, 4096};
    case Table::kExtents:
      return {{layout.extents}, layout.extent_count + std::uint64_t{1}, first_blocks + 4096, 8192};
    case Table::kNameTails:
      return {{layout.name_tails}, block_rows, 256, 2048};
    case Table::kGroups:
      return {{layout.groups}, kUngrouped + kMaxGroups + 1, 128, 512};
    default:
      return {{layout.tasks}, kMaxTasks + 1, 256, 1024};
  }
}

std::vector<Region> control_up_front(const Shape& shape, const Layout& layout) {
  std::vector<Region> regions{{0, layout.slots.end()}, layout.buckets, layout.transit};
  for (const Table table : kAllTables) {
    const TableExtent extent = extent_of(table, shape, layout);
    for (const Region& column : extent.columns) {
      regions.push_back(extent.through(column, std::min(extent.first_step, extent.limit())));
    }
  }
  const std::uint64_t row =
      std::min(extent_of(Table::kBlocks, shape, layout).first_step, shape.max_blocks);
  for (Id slot = kFirstWorkerSlot;
       slot < std::min(kFirstWorkerSlot + kPinRowsUpFront, layout.slot_count); ++slot) {
    regions.push_back(
        {layout.pins.offset + slot * layout.pin_row_stride, alloc::round_up(row + 1, 8)});
  }
  return regions;
}

Status does_not_fit(const StoreName& name, std::uint64_t wanted, std::uint64_t available) {
  return {Code::kNoSpace,
          fmt::format("store {} needs {} of {}, which has {} free; ask for less memory or enlarge "
                      "it, with room for other programs (in Docker, --shm-size={}m)",
                      name.text(), format_size(wanted), kShmDirectory, format_size(available),
                      alloc::round_up(wanted + wanted / 8 + 64 * kMiB, 64 * kMiB) / kMiB)};
}

}  // namespace

Segment::Segment(ShmFile shm_file, const Shape& fixed_shape, Mapping whole, Mapping read_only_pools)
    : file(std::move(shm_file)),
      shape(fixed_shape),
      layout(fixed_shape),
      whole_(std::move(whole)),
      read_only_pools_(std::move(read_only_pools)) {}

Result<std::shared_ptr<Segment>> Segment::open(std::string_view store) {
  const auto name = StoreName::parse(store);
  if (!name) return name.status();
  const auto opened = ShmFile::open(*name);
  if (!opened) return opened.status();
  return open(*opened);
}

Result<std::shared_ptr<Segment>> Segment::open(const ShmFile& file) {
  // Read, not mapped: a short file would raise SIGBUS.
  std::vector<std::byte> header(sizeof(Header));
  header.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::pread(file.fd(), header.data(), header.size(), 0))));
  const auto parsed = parse_header(header, file.size(), file.name().text());
  if (!parsed) return parsed.status();
  return map(file, *parsed);
}

Result<std::shared_ptr<Segment>> Segment::map(const ShmFile& file, const Shape& shape) {
  const Layout regions(shape);
  auto whole = Mapping::map(file.fd(), 0, regions.total, Mapping::Access::kReadWrite);
  if (!whole) return whole.status();
  auto pools =
      Mapping::map(file.fd(), regions.pools.offset, regions.pools.size, Mapping::Access::kReadOnly);
  if (!pools) return pools.status();
  return std::make_shared<Segment>(file, shape, std::move(*whole), std::move(*pools));
}

std::uint64_t Segment::up_front_bytes(const Shape& shape) {
  const Layout regions(shape);
  std::uint64_t bytes = regions.pools.size;
  for (const Region& region : control_up_front(shape, regions)) {
    bytes += alloc::round_up(region.end(), alloc::kPageSize) -
             alloc::round_down(region.offset, alloc::kPageSize);
  }
  return bytes;
}

Result<std::shared_ptr<Segment>> Segment::create(const ShmFile& file, const Shape& shape) {
  const std::uint64_t wanted = up_front_bytes(shape);
  const std::uint64_t available = shm_free_bytes() + file.backed_bytes();
  if (wanted > available) return does_not_fit(file.name(), wanted, available);
  // Boost's truncate would allocate all of it, in small pages.
  if (::ftruncate(file.fd(), static_cast<off_t>(Layout(shape).total)) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot size " + file.name().path());
  }
  const auto fresh = map(file, shape);
  if (!fresh) return fresh.status();
  if (Status backed = (*fresh)->back_up_front(); !backed) return backed;
  (*fresh)->format();
  return map(file, (*fresh)->at<Header>({})->shape);
}

Status Segment::back_up_front() const {
  for (const Region& region : control_up_front(shape, layout)) {
    if (Status backed = back(region); !backed) return backed;
  }
  const auto huge = back_range(file.fd(), writable(0), layout.pools.offset, layout.pools.size);
  if (!huge) return huge.status();
  Shape& stored = at<Header>({})->shape;
  stored = shape;
  stored.huge_pages = *huge ? 1 : 0;
  return {};
}

void Segment::format() const {
  for (const Table table : kAllTables) {
    const TableExtent extent = extent_of(table, shape, layout);
    slab(table).backed = std::min(extent.first_step, extent.limit());
  }
  for (std::size_t i = 0; i < control.pools.size(); ++i) {
    control.pools[i].ledger.unified = shape.sizes.pools[i].unified;
    control.pools[i].ledger.storage_region = shape.sizes.pools[i].storage_region;
  }
  control.slot_limit = kFirstWorkerSlot;
}

Status Segment::back(Region region) const {
  return back_range(file.fd(), writable(0), region.offset, region.size).status();
}

alloc::Slab& Segment::slab(Table table) const {
  const std::array slabs{&control.blocks, &control.extents, &control.name_tails, &control.groups,
                         &control.tasks};
  return *slabs[static_cast<std::size_t>(table)];
}

Status Segment::grow(Table table) const {
  const TableExtent extent = extent_of(table, shape, layout);
  const Id backed = slab(table).backed;
  const Id target = std::min(backed + extent.step, extent.limit());
  if (target == backed) return {};
  for (const Region& column : extent.columns) {
    const std::uint64_t end = extent.through(column, target).end();
    std::uint64_t from = extent.through(column, backed).end();
    // A step that completes a huge page takes in all of it, which collapses it.
    if (from / kHugePageSize != end / kHugePageSize) {
      from = std::max(column.offset, alloc::round_down(from, kHugePageSize));
    }
    if (Status grown = back({from, end - from}); !grown) return grown;
  }
  slab(table).backed = target;
  return {};
}

}  // namespace spillway::segment
