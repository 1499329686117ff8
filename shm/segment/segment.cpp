#include "shm/segment/segment.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "shm/os/system_error.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/segment/sync/fork_depth.hpp"

namespace spillway::segment {
namespace {

// Backed at start, so that a small store still works after others have filled /dev/shm.
constexpr Id kPinRowsUpFront = 16;

// All but the tables and the pools.
std::vector<Region> control_up_front(const Layout& layout) {
  std::vector<Region> regions{{0, layout.changed_shards.end()}};
  for (Id slot = kFirstWorkerSlot;
       slot < std::min(kFirstWorkerSlot + kPinRowsUpFront, layout.slot_count); ++slot) {
    regions.push_back(
        {layout.pin_row(slot), alloc::round_up(layout.table(Table::kBlocks).first_rows, 64)});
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

Result<ShmFile> open_file(std::string_view store) {
  const auto name = StoreName::parse(store);
  return name ? ShmFile::open(*name) : name.status();
}

Result<Shape> read_shape(const ShmFile& file) {
  // Read, not mapped: a short file would raise SIGBUS.
  std::vector<std::byte> header(sizeof(Header));
  header.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, ::pread(file.fd(), header.data(), header.size(), 0))));
  return parse_header(header, file.size(), file.name().text());
}

// Needs forks held off. A child does not share its parent's, whose descriptor it may have closed.
std::weak_ptr<Segment>& shared_mapping_of(const ShmFile& file) {
  using Key = std::tuple<std::uint32_t, dev_t, ino_t>;
  static auto* mappings = new std::map<Key, std::weak_ptr<Segment>>();  // Outlives main().
  std::erase_if(*mappings, [](const auto& entry) { return entry.second.expired(); });
  struct stat status{};
  ::fstat(file.fd(), &status);
  return (*mappings)[{fork_depth(), status.st_dev, status.st_ino}];
}

}  // namespace

Segment::Segment(ShmFile shm_file, const Shape& fixed_shape, GrowingMapping mapping)
    : file(std::move(shm_file)),
      shape(fixed_shape),
      layout(fixed_shape),
      mapping_(std::move(mapping)) {}

Result<std::shared_ptr<Segment>> Segment::open(std::string_view store) {
  const auto opened = open_file(store);
  return opened ? open(*opened) : opened.status();
}

Result<std::shared_ptr<Segment>> Segment::open(const ShmFile& file) {
  const auto parsed = read_shape(file);
  return parsed ? map(file, *parsed) : parsed.status();
}

Result<std::shared_ptr<Segment>> Segment::open_shared(std::string_view store) {
  const auto opened = open_file(store);
  const auto parsed = opened ? read_shape(*opened) : opened.status();
  if (!parsed) return parsed.status();
  auto alone = hold_off_forks();
  std::shared_ptr<Segment> known = shared_mapping_of(*opened).lock();
  alone.unlock();
  // If something is in the way of its tables, a new one has another place.
  if (known && known->catch_up()) return known;
  auto fresh = map(*opened, *parsed);
  if (!fresh) return fresh;
  alone.lock();
  std::weak_ptr<Segment>& shared = shared_mapping_of(*opened);
  if (auto rivals = shared.lock(); rivals && rivals != known) return rivals;
  shared = *fresh;
  return fresh;
}

Result<std::shared_ptr<Segment>> Segment::map(const ShmFile& file, const Shape& shape) {
  const Layout regions(shape);
  auto mapping = GrowingMapping::open(file.fd(), regions.fixed_size, regions.total);
  if (!mapping) return mapping.status();
  auto segment = std::make_shared<Segment>(file, shape, std::move(*mapping));
  if (Status mapped = segment->catch_up(); !mapped) return mapped;
  return segment;
}

std::uint64_t Segment::up_front_bytes(const Shape& shape) {
  const Layout regions(shape);
  std::uint64_t bytes = first_backed_bytes(shape);
  for (const Region& region : control_up_front(regions)) {
    bytes += alloc::round_up(region.end(), alloc::kPageSize) -
             alloc::round_down(region.offset, alloc::kPageSize);
  }
  for (const TableLayout& table : regions.tables) {
    for (const Region& column : table.columns)
      bytes += alloc::round_up(table.bytes(column, table.first_rows), alloc::kPageSize);
  }
  return bytes;
}

Result<std::shared_ptr<Segment>> Segment::create(const ShmFile& file, const Shape& shape) {
  const std::uint64_t wanted = up_front_bytes(shape);
  const std::uint64_t available = shm_free_bytes() + file.backed_bytes();
  if (wanted > available) return does_not_fit(file.name(), wanted, available);
  if (Status fits = require_memory_for("store " + file.name().text(), wanted); !fits) return fits;
  // Boost's truncate would allocate all of it, in small pages.
  if (::ftruncate(file.fd(), static_cast<off_t>(Layout(shape).total)) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot size " + file.name().path());
  }
  // Before it is mapped, and its counts of rows are read.
  if (const auto backed = back_range(file.fd(), nullptr, 0, Layout(shape).control.end()); !backed)
    return backed.status();
  const auto fresh = map(file, shape);
  if (!fresh) return fresh.status();
  if (Status backed = (*fresh)->back_up_front(); !backed) return backed;
  return map(file, (*fresh)->at<Header>({})->shape);
}

Status Segment::back_up_front() const {
  for (const Region& region : control_up_front(layout)) {
    if (Status backed = back(region); !backed) return backed;
  }
  for (std::size_t table = 0; table < kTableCount; ++table) {
    const std::uint32_t count = layout.tables[table].first_rows;
    if (Status backed = back_rows(static_cast<Table>(table), 0, count); !backed) return backed;
    control.rows[table] = count;
  }
  control.slot_limit = kFirstWorkerSlot;
  bool all_huge = true;
  for (const Pool which : {Pool::kOnHeap, Pool::kOffHeap}) {
    pool(which).span = first_backed_bytes(shape, which);
    if (Status mapped = catch_up(); !mapped) return mapped;
    const Region arena = mapped_arena(which);
    const auto huge = back_range(file.fd(), writable(0), arena.offset, arena.size);
    if (!huge) return huge.status();
    all_huge = all_huge && (*huge || arena.size == 0);
  }
  Shape& stored = at<Header>({})->shape;
  stored = shape;
  stored.huge_pages = all_huge ? 1 : 0;
  at<Header>({})->description = describe(*this);
  return {};
}

void Segment::revoke_views(std::byte* copy) const {
  for (const Pool which : {Pool::kOnHeap, Pool::kOffHeap}) {
    const auto [offset, size] = mapped_arena(which);
    if (size == 0) continue;
    auto* views = const_cast<std::byte*>(read_only(offset));
    const bool replaced =
        copy != nullptr &&
        ::mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, views) != MAP_FAILED;
    ::mprotect(views, size, replaced ? PROT_READ : PROT_NONE);
    if (copy != nullptr) copy += size;
  }
  views_revoked_ = true;
}

}  // namespace spillway::segment
