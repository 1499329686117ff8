#include <algorithm>
#include <cstring>

#include "shm/segment/layout/layout.hpp"
#include "tests/fuzz/require.hpp"

namespace {

using spillway::require;
using spillway::segment::Header;
using spillway::segment::Layout;
using spillway::segment::Preamble;
using spillway::segment::Region;
using spillway::segment::Shape;

void require_regions_apart(const Layout& layout) {
  std::uint64_t end = sizeof(Header);
  for (const Region& region :
       {layout.control,   layout.slots,      layout.changed_shards, layout.user,
        layout.arenas[0], layout.arenas[1],  layout.views,          layout.keys,
        layout.entries,   layout.extents,    layout.stamps,         layout.eviction_flags,
        layout.buckets,   layout.name_tails, layout.groups,         layout.group_hits,
        layout.tasks,     layout.staging,    layout.expiries,       layout.pins}) {
    require(region.offset >= end && region.end() >= region.offset);
    end = region.end();
  }
  require(end <= layout.total);
}

}  // namespace

// The input is the preamble's numbers, the shape, and then the preamble's text, so that a short one
// reaches every field.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Header header{};
  const std::span bytes = std::as_writable_bytes(std::span(&header, 1));
  std::span input = std::as_bytes(std::span(data, size));
  (void)spillway::segment::parse_header(input, size, "fuzz");

  constexpr std::size_t kText = offsetof(Preamble, id_text);
  for (const std::span part : {bytes.first(kText), bytes.last(sizeof(Shape)),
                               bytes.subspan(kText, sizeof(Preamble) - kText)}) {
    const std::size_t count = std::min(part.size(), input.size());
    std::ranges::copy(input.first(count), part.begin());
    input = input.subspan(count);
  }
  require(header.preamble.id().size() <= header.preamble.id_text.size());
  for (const std::string& directory : header.preamble.spill_directories())
    require(!directory.empty());

  Shape readable = header.shape;  // Its bools may be any byte, and no offset depends on them.
  for (auto& pool : readable.sizes.pools) pool.self_sizing = false;
  const Layout claimed(readable);
  require(!spillway::segment::parse_header(bytes, claimed.total + 1, "fuzz"));
  if (spillway::segment::parse_header(bytes, claimed.total, "fuzz")) require_regions_apart(claimed);
  return 0;
}
