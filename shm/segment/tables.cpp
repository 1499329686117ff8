// How a segment's tables grow in the file, and how each process's mapping follows them and the
// pools.

#include <algorithm>
#include <bit>

#include "shm/segment/memory/backing.hpp"
#include "shm/segment/segment.hpp"
#include "shm/segment/sync/fork_depth.hpp"

namespace spillway::segment {
namespace {

// A column goes on in whole huge pages once it fills one. Collapsing small ones later would stall
// whoever touched them meanwhile.
std::uint64_t rounded_column_bytes(std::uint64_t bytes, std::uint64_t small_step) {
  return alloc::round_up(bytes, bytes < kHugePageSize ? small_step : kHugePageSize);
}

}  // namespace

Status Segment::catch_up() const {
  const auto limit = [&](std::size_t table) {
    return std::min(control.rows[table].load(), layout.tables[table].most_rows);
  };
  const auto slot_count = [&] { return std::min(control.slot_limit.load(), layout.slot_count); };
  const auto span = [&](std::size_t index) {
    return std::min(control.pools[index].span.load(), shape.longest_arena);
  };
  bool behind = has_grown() || mapped_slots() < slot_count() || mapped_spans_[0] < span(0) ||
                mapped_spans_[1] < span(1);
  for (std::size_t table = 0; table < kTableCount; ++table)
    behind = behind || mapped_rows_[table] < limit(table);
  if (!behind) return {};

  const auto alone = hold_off_forks();
  const std::uint32_t growth = control.growth;  // First, so that a later rise is not taken as seen.
  std::array<std::uint32_t, kTableCount> counts{};
  for (std::size_t table = 0; table < kTableCount; ++table) {
    counts[table] = std::max(limit(table), mapped_rows_[table].load());
    if (Status mapped = map_rows(static_cast<Table>(table), counts[table]); !mapped) return mapped;
  }
  for (std::size_t index = 0; index < mapped_spans_.size(); ++index) {
    if (Status mapped = map_arena(index, span(index)); !mapped) return mapped;
  }
  const Id slots_in_use = std::max(slot_count(), mapped_slots());
  const std::uint32_t blocks = counts[static_cast<std::size_t>(Table::kBlocks)];
  if (Status mapped = map_pin_rows(slots_in_use, blocks); !mapped) return mapped;
  std::ranges::copy(counts, mapped_rows_.begin());
  mapped_slots_ = slots_in_use;
  seen_growth_ = growth;
  return {};
}

Status Segment::map_rows(Table which, std::uint32_t count) const {
  const TableLayout& table = layout.table(which);
  for (const Region& column : table.columns) {
    const std::uint64_t size = rounded_column_bytes(table.bytes(column, count), kMappingStep);
    if (Status mapped = mapping_.extend(column.offset, size); !mapped) return mapped;
  }
  return {};
}

Status Segment::map_arena(std::size_t index, std::uint64_t span) const {
  const std::uint64_t offset = layout.arenas[index].offset;
  const std::uint64_t size = alloc::round_up(span, kHugePageSize);
  Status mapped = mapping_.extend(offset, size);
  if (mapped)
    mapped =
        mapping_.extend_alias(layout.views.offset + (offset - layout.pools.offset), offset, size);
  if (mapped) mapped_spans_[index] = std::max(mapped_spans_[index].load(), size);
  return mapped;
}

// In doublings, as there is a call for each slot.
Status Segment::map_pin_rows(Id slot_count, std::uint32_t blocks) const {
  const std::uint64_t size =
      std::clamp(std::bit_ceil(blocks + 2 * alloc::kPageSize), kMappingStep, layout.pin_row_stride);
  for (Id slot = kFirstWorkerSlot; slot < slot_count; ++slot) {
    const std::uint64_t offset = layout.pins.offset + slot * layout.pin_row_stride;
    if (Status mapped = mapping_.extend(offset, size); !mapped) return mapped;
  }
  return {};
}

Status Segment::map_pool(Pool which, std::uint64_t span) const {
  const auto alone = hold_off_forks();
  return map_arena(static_cast<std::size_t>(which), span);
}

Status Segment::back(Region region) const {
  const Result<bool> huge = back_range(file.fd(), writable(0), region.offset, region.size);
  return huge && !*huge ? touch_range(writable(region.offset), region.size) : huge.status();
}

Status Segment::back_rows(Table which, std::uint32_t from, std::uint32_t to) const {
  {
    const auto alone = hold_off_forks();
    if (Status mapped = map_rows(which, to); !mapped) return mapped;
  }
  const TableLayout& table = layout.table(which);
  for (const Region& column : table.columns) {
    const std::uint64_t start = rounded_column_bytes(table.bytes(column, from), 1);
    const std::uint64_t end = rounded_column_bytes(table.bytes(column, to), 1);
    if (start == end) continue;
    if (Status backed = back({column.offset + start, end - start}); !backed) return backed;
  }
  return {};
}

Result<std::uint32_t> Segment::back_more(Table which, std::uint32_t from) const {
  const TableLayout& table = layout.table(which);
  constexpr std::uint32_t kFirstStep = 4096;  // Of a table that starts empty.
  const std::uint32_t step = std::min(from == 0 ? kFirstStep : from, table.longest_step);
  const std::uint32_t to = std::min(from + step, table.most_rows);
  std::uint64_t bytes = 0;
  for (const Region& column : table.columns) {
    bytes += rounded_column_bytes(table.bytes(column, to), 1) -
             rounded_column_bytes(table.bytes(column, from), 1);
  }
  if (Status room = bytes == 0 ? Status() : require_room_to_grow("the store's directory", bytes);
      !room)
    return room;
  if (Status backed = back_rows(which, from, to); !backed) return backed;
  return to;
}

}  // namespace spillway::segment
