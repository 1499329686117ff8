#include "shm/store/statistics/ghosts.hpp"

#include <algorithm>

#include "shm/store/eviction/stamps.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

using segment::Ghosts;

constexpr std::uint64_t kAllHashes = std::uint64_t{1} << 32U;
// For as many names as the store has blocks.
constexpr std::uint64_t kGhostsPerStoreful = Ghosts::kRows / 8;

std::size_t first_row_for(std::uint32_t hash) {
  return hash % (Ghosts::kRows / Ghosts::kWays) * Ghosts::kWays;
}

// A hash of 0 marks a free row, so that one name in four billion has no ghost.
std::optional<std::size_t> row_with(const Ghosts& ghosts, std::size_t first, std::uint32_t hash) {
  for (std::size_t row = first; row < first + Ghosts::kWays; ++row) {
    if (ghosts.hashes[row] == hash) return row;
  }
  return std::nullopt;
}

std::size_t row_to_take(const Segment& segment, std::uint32_t hash) {
  const Ghosts& ghosts = segment.control.activity.ghosts;
  const std::size_t first = first_row_for(hash);
  if (const auto own = row_with(ghosts, first, hash)) return *own;
  if (const auto free = row_with(ghosts, first, 0)) return *free;
  std::size_t oldest = first;
  for (std::size_t row = first; row < first + Ghosts::kWays; ++row) {
    if (!may_have_ghost(segment, ghosts.hashes[row])) return row;
    if (ghosts.rows[row].stamp < ghosts.rows[oldest].stamp) oldest = row;
  }
  return oldest;
}

// After a rise, some names that were lost before pass for new ones. So it rises reluctantly.
void adapt_limit(const Segment& segment) {
  alloc::Hint<std::uint64_t>& limit = segment.control.activity.ghost_hash_limit;
  const std::uint64_t blocks = segment.control.blocks.used;
  const std::uint64_t apt = kAllHashes * kGhostsPerStoreful / std::max(blocks, kGhostsPerStoreful);
  if (limit < apt / 3 || limit > apt + apt / 3) limit = apt;
}

}  // namespace

double names_per_ghost(const Segment& segment) {
  const std::uint64_t limit = segment.control.activity.ghost_hash_limit;
  return limit == 0 ? 1 : static_cast<double>(kAllHashes) / static_cast<double>(limit);
}

std::optional<std::size_t> find_ghost(const Segment& segment, std::uint32_t hash) {
  const Ghosts& ghosts = segment.control.activity.ghosts;
  const auto row = hash == 0 ? std::nullopt : row_with(ghosts, first_row_for(hash), hash);
  const std::uint64_t expires_at = row ? ghosts.rows[*row].expires_at.get() : 0;
  return expires_at != 0 && expires_at <= unix_milliseconds() ? std::nullopt : row;
}

std::uint32_t group_hash_of(const Segment& segment, Id id) {
  const Id group = group_of(segment, id);
  return group > segment::kUngrouped && segment.reaches(Table::kGroups, group)
             ? segment.groups[group].hash.get()
             : 0;
}

void add_ghost(const Segment& segment, Id id, std::uint64_t size, std::uint64_t stamp) {
  if (!traits(segment.entries[id].level).memory) return;
  adapt_limit(segment);
  const std::uint32_t hash = hash_of(segment, id);
  if (!may_have_ghost(segment, hash)) return;
  Ghosts& ghosts = segment.control.activity.ghosts;
  const std::size_t row = row_to_take(segment, hash);
  Ghosts::Ghost& ghost = ghosts.rows[row];
  ghost.size = size;
  ghost.stamp = stamp;
  ghost.expires_at = expiry_of(segment, id);
  ghost.group = group_hash_of(segment, id);
  ghost.pool = segment.entries[id].pool;
  ghosts.hashes[row] = hash;
}

void leave_ghost_of_draft(const Segment& segment, Id id, std::uint64_t size) {
  add_ghost(segment, id, size, next_stamp(segment));
}

void remove_ghost(const Segment& segment, std::uint32_t hash) {
  Ghosts& ghosts = segment.control.activity.ghosts;
  if (const auto row = row_with(ghosts, first_row_for(hash), hash)) ghosts.hashes[*row] = 0;
}

void forget_ghosts_of_group(const Segment& segment, std::uint32_t group_hash) {
  if (segment.control.activity.ghost_hash_limit == 0) return;
  Ghosts& ghosts = segment.control.activity.ghosts;
  for (std::size_t row = 0; row < Ghosts::kRows; ++row) {
    if (ghosts.hashes[row] != 0 && ghosts.rows[row].group == group_hash) ghosts.hashes[row] = 0;
  }
}

}  // namespace spillway::store
