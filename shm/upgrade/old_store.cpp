#include "shm/upgrade/old_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "shm/os/host_clock.hpp"
#include "shm/segment/layout/control.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/upgrade/layout_1.hpp"
#include "shm/upgrade/layout_2.hpp"

namespace spillway::upgrade {

Result<OldStore> OldStore::open(const segment::ShmFile& file, std::uint32_t layout_version) {
  OldStore old(file);
  if (layout_version == 1) {
    old.description = describe_layout_1(old.bytes);
  } else if (layout_version == 2) {
    old.description = describe_layout_2(old.bytes);
  } else {
    old.bytes.copy(sizeof(segment::Preamble),
                   std::as_writable_bytes(std::span(&old.description, 1)));
  }
  const segment::Description& found = old.description;
  if (found.version > segment::kDescriptionVersion) {
    return Status(Code::kIncompatible,
                  fmt::format("store {} describes itself in version {}, and this program reads up "
                              "to {}; use the release that started it",
                              old.store_, found.version, segment::kDescriptionVersion));
  }
  old.bytes.require(
      found.version != 0 && segment::within_limits(old.shape()) &&
          found.blocks.rows <= 2 * std::uint64_t{segment::kMaxBlocks} &&
          found.groups.rows <= 2 * std::uint64_t{segment::kMaxGroups} &&
          found.slots.rows <= 2 * std::uint64_t{segment::kMaxWorkers} &&
          found.stashes.rows <= segment::kMaxWorkers && found.stashes.tally_rows <= 256 &&
          found.stripes.read_rows <= segment::kMaxWorkers &&
          found.stripes.hit_rows <= 256 * std::min<std::uint64_t>(found.stripes.groups, 64),
      "its header is out of range");
  if (Status sound = old.soundness(); !sound) return sound;
  return old;
}

alloc::CarveUp OldStore::sizes() {
  const segment::Description::Settings& settings = description.settings;
  const segment::Description::Pools& now = description.pools;
  alloc::CarveUp sizes{settings.reserved, settings.user, {}};
  // Pools that never change tell only what came of the fractions.
  if (now.given.bytes == 0) {
    const auto ratio = [](std::uint64_t part, std::uint64_t whole) {
      return static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
    };
    std::ranges::transform(settings.pools, sizes.pools.begin(), [](const auto& size) {
      return alloc::PoolSize{size.unified, size.storage_region, size.headroom};
    });
    const alloc::PoolSize& larger = std::ranges::max(sizes.pools, {}, &alloc::PoolSize::unified);
    sizes.fraction = 1 - ratio(sizes.user, sizes.user + sizes.pools[0].unified);
    sizes.storage_fraction = ratio(larger.storage_region, larger.unified);
    return sizes;
  }
  sizes.fraction = std::bit_cast<double>(now.fraction_bits);
  sizes.storage_fraction = std::bit_cast<double>(now.storage_fraction_bits);
  if (!(sizes.storage_fraction >= 0 && sizes.storage_fraction < 1)) return sizes;  // Refused later.
  for (std::size_t pool = 0; pool < sizes.pools.size(); ++pool) {
    const bool self_sizing = bytes.number(now.given, pool) == alloc::kSelfSizing;
    const std::uint64_t size = self_sizing
                                   ? std::max(bytes.number(now.storage, pool), alloc::kLeastCeiling)
                                   : bytes.number(now.unified, pool);
    sizes.pools[pool] = alloc::pool_of(std::min(size, alloc::kMaxSize + 1), sizes.storage_fraction);
    sizes.pools[pool].self_sizing = self_sizing;
  }
  return sizes;
}

segment::Shape OldStore::shape() {
  const segment::Description::Settings& settings = description.settings;
  const alloc::CarveUp pools = sizes();
  return {.sizes = pools,
          .longest_arena = alloc::round_up(std::max(pools.pools[0].arena(), pools.pools[1].arena()),
                                           segment::kHugePageSize),
          .max_blocks = static_cast<std::uint32_t>(settings.max_blocks),
          .max_workers = static_cast<std::uint32_t>(settings.max_workers),
          .unroll_threshold = settings.unroll_threshold,
          .unroll_growth = std::bit_cast<double>(settings.unroll_growth_bits),
          .created_unix_seconds = settings.created_unix_seconds,
          .shared_with = settings.shared_with,
          .spill_sub_directories = static_cast<std::uint32_t>(settings.spill_sub_directories),
          .max_blocks_chosen = settings.max_blocks_chosen != 0 ? 1U : 0U,
          .persistent = settings.persistent};
}

Status OldStore::damaged(const std::string& problem) const {
  return {Code::kCorrupt,
          fmt::format("cannot upgrade store {}, which is damaged ({}), and is left as it was; save "
                      "what you can with the release that made it, then `spillway stop` it",
                      store_, problem)};
}

Status OldStore::soundness() const {
  return bytes.damage().empty() ? Status() : damaged(bytes.damage());
}

Level OldStore::level_in(const segment::Field& field, std::uint64_t row) {
  const std::uint64_t level = bytes.number(field, row);
  return bytes.require(level < detail::kLevels.size(), "a storage level is unknown")
             ? static_cast<Level>(level)
             : Level::kNone;
}

void OldStore::require_in_pools(std::uint64_t start, std::uint64_t size) {
  const segment::Description::Blocks& blocks = description.blocks;
  bytes.require(
      start >= blocks.pools_start && start <= blocks.pools_end && size <= blocks.pools_end - start,
      "a block lies outside the pools");
}

std::uint64_t OldStore::lease_end(std::uint64_t row) {
  constexpr Timeout kLatest = std::chrono::years(250);  // Keeps the clock's nanoseconds in range.
  const std::uint64_t ends = bytes.number(description.leases.ends, row);
  bytes.require(std::cmp_less(ends, kLatest.count()), "a lease is out of range");
  if (ends == 0 || description.leases.by_host_clock != 0) return ends;
  // The store is taken to have been served in our time namespace.
  const auto ahead = std::chrono::floor<Timeout>(os::monotonic_offset()).count();
  return std::cmp_greater(ends, ahead) ? ends - static_cast<std::uint64_t>(ahead) : 1;
}

std::vector<OldGroup> OldStore::read_groups() {
  const segment::Description::Groups& table = description.groups;
  const std::uint64_t last = bytes.number(table.last_row);
  if (!bytes.require(last < table.rows, "it has more groups than rows")) return {};
  std::vector<OldGroup> groups(last + 1);
  const segment::Description::Stashes& stashes = description.stashes;
  const std::vector<std::uint64_t> tallied = bytes.in_stashes(stashes, stashes.group);
  const std::vector<std::uint64_t> blocks = bytes.in_stashes(stashes, stashes.blocks);
  const std::vector<std::uint64_t> folded = bytes.in_stashes(stashes, stashes.folded_blocks);
  for (std::size_t at = 0; at < tallied.size(); ++at) {
    if (tallied[at] != 0 && tallied[at] < groups.size())
      groups[tallied[at]].blocks += blocks[at] - folded[at];
  }
  for (std::uint64_t row = 1; row <= last; ++row) {
    OldGroup& group = groups[row];
    // The total has 32 bits, and may have wrapped below 0.
    group.blocks = static_cast<std::uint32_t>(group.blocks + bytes.number(table.blocks, row));
    group.expected_blocks = bytes.number(table.expected_blocks, row);
    group.lease_ends = row == 1 ? 0 : lease_end(row);
    if (!group.in_use()) continue;
    group.lost_blocks = bytes.number(description.lost_blocks, row);
    group.level = level_in(table.level, row);
    if (row == 1) continue;
    const std::uint64_t length = bytes.number(table.name_length, row);
    group.name = bytes.text(table.name, row, std::min<std::uint64_t>(length, kMaxNameLength + 1));
    bytes.require(store::validate_name(group.name, "group").ok(), "a group's name is not valid");
  }
  return groups;
}

std::string OldStore::block_name(std::uint64_t row) {
  const segment::Description::Blocks& table = description.blocks;
  const std::uint64_t length =
      std::min<std::uint64_t>(bytes.number(table.name_length, row), kMaxNameLength + 1);
  if (length <= table.longest_whole_name) return bytes.text(table.name, row, length);
  const std::uint64_t head = std::min(table.name_head, length);
  return bytes.text(table.name, row, head) +
         bytes.text(table.name_tail, bytes.number(table.name_tail_row, row), length - head);
}

OldBlock OldStore::block(std::uint64_t row) {
  const segment::Description::Blocks& table = description.blocks;
  const auto field = [&](const segment::Field& which) { return bytes.number(which, row); };
  OldBlock found{.row = row,
                 .name = block_name(row),
                 .group = field(table.group),
                 .level = level_in(table.level, row),
                 .type = field(table.type),
                 .length = field(table.size) - field(table.slack),
                 .last_use = field(table.last_use),
                 // One that was being restored counts as on disk: a read may still land in it.
                 .in_memory = field(table.place) == table.in_memory,
                 .copy = {},
                 .times = {static_cast<std::uint32_t>(field(table.sealed_at)),
                           row < bytes.number(table.expiry_rows) ? field(table.expires_at) : 0}};
  if (field(table.copy) == table.on_disk) {
    found.copy = {static_cast<std::uint32_t>(field(table.disk_file)), field(table.disk_offset),
                  field(table.disk_length)};
  }
  const segment::Description::Staging& staging = description.staging;
  found.staged = staging.end != 0 && field(table.place) == staging.place && found.copy.file == 0;
  found.in_memory = found.in_memory || found.staged;
  bytes.require(store::validate_name(found.name, "block").ok(), "a block's name is not valid");
  bytes.require(found.level != Level::kNone, "a block has no storage level");
  bytes.require(found.length <= alloc::kMaxSize, "a block's size is out of range");
  bytes.require(found.in_memory || found.copy.file != 0,
                "a block is neither in memory nor on disk");
  bytes.require(std::max(found.copy.offset, found.copy.length) <= UINT32_MAX,
                "a block's place on disk is out of range");
  const std::uint64_t start = field(table.start);
  if (found.staged && found.length != 0) {
    bytes.require(found.length <= iouring::kFrameSize && start >= staging.start &&
                      start <= staging.end && found.length <= staging.end - start,
                  "a block lies outside the staging area");
  } else if (found.in_memory && found.length != 0) {
    require_in_pools(start, found.length);
  }
  return found;
}

// Drafts, pages and owned blocks belong to workers, all of which are dead.
Result<Inventory> OldStore::take_inventory() {
  bytes.recover(description);
  const segment::Description::Blocks& table = description.blocks;
  Inventory inventory;
  inventory.groups = read_groups();
  std::vector<std::uint64_t> counted(inventory.groups.size());
  std::vector<std::uint32_t> unaligned;
  const std::uint64_t last = bytes.number(table.last_row);
  bytes.require(last < table.rows, "it has more blocks than rows");
  for (std::uint32_t row = 1; row <= last && bytes.damage().empty(); ++row) {
    if (bytes.number(table.phase, row) != table.sealed) continue;
    const OldBlock found = block(row);
    if (!bytes.require(found.group != 0 && found.group < counted.size(), "a block has no group"))
      break;
    ++counted[found.group];
    if (bytes.number(table.owned, row) != 0) continue;
    const bool aligned = found.in_memory && alloc::alignment_for(found.length) == alloc::kPageSize;
    (aligned ? inventory.block_rows : unaligned).push_back(row);
    inventory.name_tail_rows += store::tail_rows_for(found.name.size());
    inventory.bytes_in_memory += found.in_memory ? found.length : 0;
    inventory.staged_bytes += found.staged ? alloc::charge_for(found.length) : 0;
    inventory.any_expires = inventory.any_expires || found.times.expires_at != 0;
  }
  // A block that was overlooked would lose its spill file, too.
  bytes.require(std::ranges::equal(counted, inventory.groups, {}, {}, &OldGroup::blocks),
                "its groups and its blocks do not agree");
  if (Status sound = soundness(); !sound) return sound;
  inventory.block_rows.insert(inventory.block_rows.end(), unaligned.begin(), unaligned.end());
  return inventory;
}

void OldStore::copy_payload(const OldBlock& block, std::uint64_t from, std::span<std::byte> to) {
  const segment::Description::Move& move = description.move;
  // The bytes below `seam` are found from `lower`, and the others from `upper`.
  std::uint64_t lower = bytes.number(description.blocks.start, block.row);
  std::uint64_t upper = lower;
  std::uint64_t seam = 0;
  if (bytes.number(move.block) == block.row) {
    const std::uint64_t target = bytes.number(move.to);
    const std::uint64_t size = bytes.number(move.size, block.row);
    const std::uint64_t copied = bytes.number(move.copied);
    require_in_pools(target, size);
    bytes.require(copied <= size && block.length <= size, "a move is out of range");
    seam = target < lower ? copied : size - copied;
    (target < lower ? lower : upper) = target;
  }
  const std::uint64_t below = std::min<std::uint64_t>(seam - std::min(seam, from), to.size());
  bytes.copy(lower + from, to.first(below));
  bytes.copy(upper + from + below, to.subspan(below));
}

}  // namespace spillway::upgrade
