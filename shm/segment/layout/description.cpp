#include "shm/segment/layout/description.hpp"

#include <bit>

#include "shm/segment/segment.hpp"

namespace spillway::segment {
namespace {

// Takes only addresses, so the rows need not be mapped.
class Describer {
 public:
  explicit Describer(const Segment& segment) : segment_(segment), control_(segment.control) {}

  Description::Settings settings() const {
    const Shape& shape = segment_.shape;
    const auto pool = [](const alloc::PoolSize& size) {
      return Description::Settings::Pool{size.unified, size.storage_region, size.headroom};
    };
    return {.reserved = shape.sizes.reserved,
            .user = shape.sizes.user,
            .pools = {pool(shape.sizes.pools[0]), pool(shape.sizes.pools[1])},
            .max_blocks = shape.max_blocks,
            .max_blocks_chosen = shape.max_blocks_chosen,
            .max_workers = shape.max_workers,
            .unroll_threshold = shape.unroll_threshold,
            .unroll_growth_bits = std::bit_cast<std::uint64_t>(shape.unroll_growth),
            .created_unix_seconds = shape.created_unix_seconds,
            .shared_with = shape.shared_with,
            .spill_sub_directories = shape.spill_sub_directories,
            .persistent = shape.persistent};
  }

  Description::Journal journal() const {
    const alloc::Journal& log = control_.journal;
    return {.origin = offset_of(log),
            .progress = offset_of(log.progress),
            .redo = offset_of(log.redo),
            .most_redo = log.redo.size(),
            .undo = offset_of(log.undo),
            .most_undo = log.undo.size()};
  }

  Description::Move move() const {
    return {.block = field(control_.move.block),
            .to = field(control_.move.to),
            .size = extent_size(),
            .copied = field(control_.move.copied)};
  }

  Description::Blocks blocks() const {
    const BlockKey& key = *segment_.keys;
    const BlockEntry& entry = *segment_.entries;
    const auto in_condition = [&](std::size_t member) {
      return Field{offset_of(entry.condition) + member, sizeof(entry), 1};
    };
    return {
        .rows = segment_.layout.table(Table::kBlocks).most_rows,
        .last_row = field(control_.blocks.high_water),
        .phase = in_condition(offsetof(Condition, phase)),
        .place = in_condition(offsetof(Condition, place)),
        .copy = in_condition(offsetof(Condition, copy)),
        .sealed = static_cast<std::uint64_t>(Phase::kSealed),
        .in_memory = static_cast<std::uint64_t>(Place::kResident),
        .on_disk = static_cast<std::uint64_t>(Copy::kPresent),
        .owned = field(entry.owned, sizeof(entry)),
        .level = field(entry.level, sizeof(entry)),
        .type = field(entry.type, sizeof(entry)),
        .group = field(*segment_.eviction_flags, sizeof(*segment_.eviction_flags),
                       alloc::EvictionFlags::kGroupShift),
        .last_use = field(*segment_.stamps, sizeof(*segment_.stamps)),
        .pools_start = segment_.layout.pools.offset,
        .pools_end = segment_.layout.pools.end(),
        .start = field(key.extent.start, sizeof(key)),
        .size = extent_size(),
        .slack = field(key.extent.measure, sizeof(key), 0, alloc::Extent::kSlackBits),
        .disk_file = field(entry.disk_file, sizeof(entry)),
        .disk_offset = field(entry.disk_offset, sizeof(entry)),
        .disk_length = field(entry.disk_length, sizeof(entry)),
        .name_length = field(key.state, sizeof(key), 8, 8),  // See store/directory/block_state.hpp.
        .name = field(key.name.front(), sizeof(key)),
        .name_tail_row = field(key.name.back(), sizeof(key)),
        .name_tail = field(segment_.name_tails->text, sizeof(NameTail)),
        .longest_whole_name = sizeof(key.name),
        .name_head = sizeof(key.name) - sizeof(key.name.back()),
        .sealed_at = field(entry.sealed_at, sizeof(entry)),
        .expires_at = field(*segment_.expiries, sizeof(*segment_.expiries)),
        .expiry_rows = field(control_.rows[static_cast<std::size_t>(Table::kExpiries)])};
  }

  Description::Groups groups() const {
    const Group& group = *segment_.groups;
    return {.rows = segment_.layout.table(Table::kGroups).most_rows,
            .last_row = field(control_.groups.high_water),
            .name_length = field(group.name_length, sizeof(group)),
            .name = field(group.name.front(), sizeof(group)),
            .level = field(group.level, sizeof(group)),
            .blocks = field(group.sealed_blocks, sizeof(group)),
            .expected_blocks = field(group.expected_blocks, sizeof(group))};
  }

  Description::Slots slots() const {
    const Slot& slot = *segment_.slots;
    return {.rows = segment_.layout.slot_count,
            .pid = field(slot.pid, sizeof(slot)),
            .memory_hits = field(slot.memory_hits, sizeof(slot)),
            .disk_hits = field(slot.disk_hits, sizeof(slot)),
            .misses = field(slot.misses, sizeof(slot))};
  }

  Description::UserMemory user_memory() const {
    const UserMemoryControl& user = control_.user_memory;
    return {.offset = segment_.layout.user.offset,
            .lock = field(user.lock),
            .backed = field(user.backed),
            .formatted = field(user.formatted),
            .damaged = field(user.damaged)};
  }

  Description::Counters counters() const {
    static_assert(sizeof(LatencyHistogram) == 322 * sizeof(Counter));
    Statistics& all = control_.statistics;
    Description::Counters counters{
        .puts = field(all.puts),
        .evictions = field(all.evictions),
        .drops = field(all.drops),
        .others = {},
        .write_latency = field(all.disk.writes.latency.buckets.front(), sizeof(Counter)),
        .read_latency = field(all.disk.reads.latency.buckets.front(), sizeof(Counter))};
    std::ranges::transform(lasting_counters(all), counters.others.begin(),
                           [&](const Counter* counter) { return field(*counter); });
    return counters;
  }

  Description::Stashes stashes() const {
    Stash& first = control_.stashes.front();
    GroupTallies& row = first.groups.front();
    const auto tally = [&](Tally which) { return field(row.tallies[which], sizeof(row)); };
    return {.rows = kMaxStashes,
            .stride = sizeof(Stash),
            .first_journal = offset_of(first.journal),
            .tally_rows = Stash::kMostGroups,
            .group = field(row.group, sizeof(row)),
            .puts = tally(Tally::kPuts),
            .evictions_to_disk = tally(Tally::kEvictedBlocks),
            .drops = tally(Tally::kDroppedBlocks),
            .blocks = tally(Tally::kSealedBlocks),
            .folded_blocks = field(row.folded[Tally::kSealedBlocks], sizeof(row))};
  }

  Description::Pools pools() const {
    const PoolControl& first = control_.pools.front();
    const alloc::CarveUp& sizes = segment_.shape.sizes;
    return {.given = field(first.given, sizeof(first)),
            .unified = field(first.ledger.unified, sizeof(first)),
            .storage = field(first.ledger.storage, sizeof(first)),
            .fraction_bits = std::bit_cast<std::uint64_t>(sizes.fraction),
            .storage_fraction_bits = std::bit_cast<std::uint64_t>(sizes.storage_fraction)};
  }

  Description::Stripes stripes() const {
    const GroupHits& hits = *segment_.group_hits;
    const DiskTraffic& reads = control_.statistics.disk.read_stripes.front().traffic;
    return {.groups = GroupHits::kPerLine,
            .hit_rows = GroupHits::kPerLine * kStripes,
            .memory_hits = field(hits.memory, sizeof(hits)),
            .disk_hits = field(hits.disk, sizeof(hits)),
            .read_rows = kStripes,
            .read_blocks = field(reads.blocks, sizeof(ReadStripe)),
            .read_bytes = field(reads.bytes, sizeof(ReadStripe)),
            .read_busy_ns = field(reads.busy_ns, sizeof(ReadStripe)),
            .read_latency = field(reads.latency.buckets.front(), sizeof(Counter))};
  }

  Description all() const {
    const Group& group = *segment_.groups;
    const DiskStatistics& disk = control_.statistics.disk;
    return {.version = kDescriptionVersion,
            .settings = settings(),
            .journal = journal(),
            .move = move(),
            .blocks = blocks(),
            .groups = groups(),
            .slots = slots(),
            .user_memory = user_memory(),
            .counters = counters(),
            .leases = {.ends = field(group.lease_ends, sizeof(group)), .by_host_clock = 1},
            .lost_blocks = field(group.history.lost_blocks, sizeof(group)),
            .disk = {.limit = field(disk.given_limit),
                     .compress = field(disk.compress),
                     .evict_when_full = field(disk.evict_when_full)},
            .unsaved = {.changed_since = field(control_.saving.changed_since_ms),
                        .taken_since = field(control_.saving.taken_since_ms)},
            .user_memory_only_read = field(control_.user_memory.only_read),
            .staging = {.place = static_cast<std::uint64_t>(Place::kStaged),
                        .start = segment_.layout.staging.offset,
                        .end = segment_.layout.staging.end()},
            .stashes = stashes(),
            .pools = pools(),
            .stripes = stripes()};
  }

 private:
  template <typename T>
  std::uint64_t offset_of(const T& member) const {
    return reinterpret_cast<std::uintptr_t>(&member) -
           reinterpret_cast<std::uintptr_t>(segment_.writable(0));
  }
  template <typename T>
  Field field(const T& member, std::uint32_t stride = 0, std::uint8_t shift = 0,
              std::uint8_t bits = 0) const {
    static_assert(sizeof(T) <= 8);
    return {offset_of(member), stride, sizeof(T), shift, bits};
  }
  Field extent_size() const {
    return field(segment_.keys->extent.measure, sizeof(BlockKey), alloc::Extent::kSlackBits);
  }

  const Segment& segment_;
  Control& control_;
};

}  // namespace

Description describe(const Segment& segment) { return Describer(segment).all(); }

std::array<Counter*, 17> lasting_counters(Statistics& statistics) {
  DiskStatistics& disk = statistics.disk;
  return {&statistics.refusals,       &statistics.compactions,    &statistics.compacted_bytes,
          &statistics.reaped_workers, &statistics.lock_takeovers, &statistics.coordinator_starts,
          &disk.writes.blocks,        &disk.writes.bytes,         &disk.writes.busy_ns,
          &disk.write_faults,         &disk.reads.blocks,         &disk.reads.bytes,
          &disk.reads.busy_ns,        &disk.reads.errors,         &disk.write_submissions,
          &statistics.expirations,    &statistics.disk_evictions};
}

}  // namespace spillway::segment
