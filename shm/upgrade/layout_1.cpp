// All that is known of layout 1. The numbers are those of release 0.1.0 on a 64-bit machine, and
// must not follow today's structs.

#include "shm/upgrade/layout_1.hpp"

#include <algorithm>
#include <bit>

#include "alloc/sizing.hpp"

namespace spillway::upgrade {
namespace {

using segment::Description;
using segment::Field;

constexpr std::uint64_t kOldGroupRows = 65538;

Description::Settings read_old_settings(OldBytes& bytes) {
  constexpr std::uint64_t kShape = 16384;
  const auto word = [&](std::uint64_t at) { return bytes.word(kShape + at); };
  const auto half = [&](std::uint64_t at) { return bytes.number({kShape + at, 0, 4}); };
  const std::uint64_t default_max_blocks =
      std::clamp<std::uint64_t>((word(16) + word(40)) / 4096, 65536, 1U << 30U);
  return {.reserved = word(0),
          .user = word(8),
          .pools = {{{word(16), word(24), word(32)}, {word(40), word(48), word(56)}}},
          .max_blocks = half(64),
          .max_blocks_chosen = half(64) != default_max_blocks ? 1U : 0U,
          .max_workers = half(68),
          .unroll_threshold = word(72),
          .unroll_growth_bits = word(80),
          .created_unix_seconds = static_cast<std::int64_t>(word(88)),
          .shared_with = static_cast<std::int64_t>(word(96)),
          .spill_sub_directories = half(104),
          .persistent = 0};
}

struct OldOffsets {
  explicit OldOffsets(const Description::Settings& settings) {
    std::uint64_t end = 16504;
    const auto next = [&end](std::uint64_t size) {
      const std::uint64_t start = alloc::round_up(end, size >= 2 * kMiB ? 2 * kMiB : 4096);
      end = start + size;
      return start;
    };
    std::uint64_t arenas = 0;
    for (const auto& pool : settings.pools) arenas += pool.unified + pool.headroom;
    const std::uint64_t rows = settings.max_blocks + 1;
    const std::uint64_t slot_count = settings.max_workers + 2;

    control = next(145600);
    slots = next(slot_count * 256);
    next(std::bit_ceil(settings.max_blocks) * 8);  // Buckets.
    next((arenas < 128 * kMiB ? 4 : 8) * kMiB);    // Transit buffers.
    keys = next(rows * 64);
    stamps = next(rows * 8);
    entries = next(rows * 104);
    next((2 * settings.max_blocks + 17) * 40);  // Extents.
    name_tails = next(rows * 232);
    groups = next(kOldGroupRows * 424);
    next(std::uint64_t{65537} * 104);                      // Tasks.
    next(slot_count * (alloc::round_up(rows, 128) + 64));  // Pins.
    pools = next(alloc::round_up(arenas, 2 * kMiB));
    pools_end = end;
    user = next(settings.user);
    total = alloc::round_up(end, 4096);
  }

  std::uint64_t control, slots, keys, stamps, entries, name_tails, groups;
  std::uint64_t pools, pools_end, user, total;
};

Description::Blocks describe_old_blocks(const OldOffsets& at, std::uint64_t max_blocks) {
  const auto key = [&](std::uint64_t member, std::uint16_t width, std::uint8_t bits = 0) {
    return Field{at.keys + member, 64, width, 0, bits};
  };
  const auto entry = [&](std::uint64_t member, std::uint16_t width) {
    return Field{at.entries + member, 104, width};
  };
  return {.rows = max_blocks + 1,
          .last_row = {at.control + 68, 0, 4},
          .phase = entry(96, 1),
          .place = entry(97, 1),
          .copy = entry(98, 1),
          .sealed = 2,
          .in_memory = 4,
          .on_disk = 4,
          .owned = entry(101, 1),
          .level = entry(99, 1),
          .type = entry(24, 8),
          .group = entry(84, 4),
          .last_use = {at.stamps, 8, 8},
          .pools_start = at.pools,
          .pools_end = at.pools_end,
          .start = key(16, 8),
          .size = key(24, 8),
          .slack = {},
          .disk_file = entry(56, 4),
          .disk_offset = entry(40, 8),
          .disk_length = entry(48, 8),
          .name_length = key(12, 4, 8),
          .name = key(32, 8),
          .name_tail_row = entry(88, 4),
          .name_tail = {at.name_tails, 232, 8},
          .longest_whole_name = 32,
          .name_head = 32,
          .sealed_at = {},
          .expires_at = {},
          .expiry_rows = {}};
}

Description::Counters describe_old_counters(std::uint64_t control) {
  const auto counter = [](std::uint64_t first, std::uint64_t index) {
    return Field{first + 8 * index, 8, 8};
  };
  const std::uint64_t store = control + 13056;
  const std::uint64_t writes = control + 19616;
  const std::uint64_t reads = control + 22224;
  return {.puts = counter(store, 0),
          .evictions = counter(store, 1),
          .drops = counter(store, 2),
          .others = {counter(store, 3), counter(store, 4), counter(store, 5), counter(store, 6),
                     counter(store, 7), counter(store, 8), counter(writes, 0), counter(writes, 1),
                     counter(writes, 2), counter(writes, 3), counter(reads, 0), counter(reads, 1),
                     counter(reads, 2), counter(reads, 3), counter(control + 24840, 0)},
          .write_latency = counter(writes, 4),
          .read_latency = counter(reads, 4)};
}

}  // namespace

Description describe_layout_1(OldBytes& bytes) {
  const Description::Settings settings = read_old_settings(bytes);
  const OldOffsets at(settings);
  bytes.require(at.total == bytes.size(), "its header does not match its size");
  const auto control = [&](std::uint64_t member, std::uint16_t width) {
    return Field{at.control + member, 0, width};
  };
  const auto group = [&](std::uint64_t member, std::uint16_t width, std::uint8_t bits = 0) {
    return Field{at.groups + member, 424, width, 0, bits};
  };
  const auto slot = [&](std::uint64_t member) { return Field{at.slots + member, 256, 8}; };
  const std::uint64_t journal = at.control + 79744;
  return {.version = 1,
          .settings = settings,
          .journal = {.origin = journal,
                      .progress = journal,
                      .redo = journal + 8,
                      .most_redo = 16,
                      .undo = journal + 264,
                      .most_undo = 4096},
          .move = {.block = control(184, 4),
                   .to = control(192, 8),
                   .size = control(200, 8),
                   .copied = control(208, 8)},
          .blocks = describe_old_blocks(at, settings.max_blocks),
          .groups = {.rows = kOldGroupRows,
                     .last_row = control(116, 4),
                     .name_length = group(28, 4, 8),
                     .name = group(168, 8),
                     .level = group(32, 1),
                     .blocks = group(4, 4),
                     .expected_blocks = group(8, 8)},
          .slots = {.rows = settings.max_workers + 2,
                    .pid = slot(8),
                    .memory_hits = slot(192),
                    .disk_hits = slot(200),
                    .misses = slot(208)},
          .user_memory = {.offset = at.user,
                          .lock = control(42320, 8),
                          .backed = control(42328, 1),
                          .formatted = control(42329, 1),
                          .damaged = control(42330, 1)},
          .counters = describe_old_counters(at.control),
          .leases = {},
          .lost_blocks = {},
          .disk = {},
          .unsaved = {},
          .user_memory_only_read = {},
          .staging = {},
          .stashes = {},
          .pools = {},
          .stripes = {}};
}

}  // namespace spillway::upgrade
