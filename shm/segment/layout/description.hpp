#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// What a segment says of itself, so that a release with another layout can take over its contents.
// It follows the preamble, is written once, and costs a put or a get nothing. Released versions of
// it never change: a layout that it cannot describe appends members and raises kDescriptionVersion.
// docs/internals/formats.md has the meaning of each part.
namespace spillway::segment {

class Segment;

inline constexpr std::uint64_t kDescriptionVersion = 2;

// An unsigned number, or the start of a text, in each row of a table.
struct Field {
  std::uint64_t offset = 0;  // Of row 0, from the segment's first byte.
  std::uint32_t stride = 0;  // 0 if all rows share it.
  std::uint16_t bytes = 0;   // 1, 2, 4 or 8. With 0 the layout lacks it, and it reads as 0.
  std::uint8_t shift = 0;
  std::uint8_t bits = 0;  // How many to keep after the shift, or 0 for all.
};

struct Description {
  struct Settings {
    struct Pool {
      std::uint64_t unified, storage_region, headroom;
    };
    std::uint64_t reserved, user;
    std::array<Pool, 2> pools;
    std::uint64_t max_blocks, max_blocks_chosen, max_workers;
    std::uint64_t unroll_threshold, unroll_growth_bits;
    std::int64_t created_unix_seconds, shared_with;
    std::uint64_t spill_sub_directories;
    std::uint64_t persistent;
  };

  // Records are as in alloc::Journal.
  struct Journal {
    std::uint64_t origin;  // Of their distances.
    std::uint64_t progress;
    std::uint64_t redo, most_redo;
    std::uint64_t undo, most_undo;
  };

  // `size` is read in the block's row. The first `copied` bytes of a move down, or the last of a
  // move up, are at `to`, and the others where they were.
  struct Move {
    Field block, to, size, copied;
  };

  // Rows count from 1. Only those whose phase is `sealed` hold a block.
  struct Blocks {
    std::uint64_t rows;
    Field last_row;
    Field phase, place, copy;
    std::uint64_t sealed, in_memory, on_disk;  // The values of those three that mean so.
    Field owned, level, type, group;
    Field last_use;  // Only its order counts.
    std::uint64_t pools_start, pools_end;
    Field start, size, slack;  // The payload is `size` less `slack`.
    Field disk_file, disk_offset, disk_length;
    // A name above `longest_whole_name` has `name_head` bytes here, and the rest in a row of tails.
    Field name_length, name, name_tail_row, name_tail;
    std::uint64_t longest_whole_name, name_head;
    Field sealed_at;  // In Unix seconds.
    // In Unix milliseconds, or 0 for never. Only the first `expiry_rows` rows have one.
    Field expires_at, expiry_rows;
  };

  // Rows count from 1, which stands for no group. One with no block and none expected is unused.
  struct Groups {
    std::uint64_t rows;
    Field last_row;
    Field name_length, name, level, blocks, expected_blocks;
  };

  // A slot's holder has an OFD lock on the byte of that number.
  struct Slots {
    std::uint64_t rows;
    Field pid, memory_hits, disk_hits, misses;
  };

  struct UserMemory {
    std::uint64_t offset;
    Field lock, backed, formatted, damaged;
  };

  // In the order of lasting_counters(). A latency's rows are 320 buckets, the sum and the maximum.
  struct Counters {
    Field puts, evictions, drops;
    std::array<Field, 17> others;
    Field write_latency, read_latency;
  };

  // By the group's row, in milliseconds of the monotonic clock, or 0 for none. If that is not the
  // host's clock, it is that of the store's time namespace.
  struct Leases {
    Field ends;
    std::uint64_t by_host_clock;
  };

  // --spill-limit or 0, --spill-compress, and --when-full evict.
  struct Disk {
    Field limit, compress, evict_when_full;
  };

  // The oldest change that no save has taken, and that of the save under way. In Unix milliseconds,
  // or 0 for none.
  struct Unsaved {
    Field changed_since, taken_since;
  };

  // A sealed block in that place has its extent in this range, and no pool is charged for it.
  struct Staging {
    std::uint64_t place, start, end;
  };

  // Each has a journal laid out as the store's, and rows of tallies. A row has a share of three
  // counters, and of its group's blocks. The last of those counts less what is folded.
  struct Stashes {
    std::uint64_t rows, stride;
    std::uint64_t first_journal;                                         // Its origin.
    std::uint64_t tally_rows;                                            // In each.
    Field group, puts, evictions_to_disk, drops, blocks, folded_blocks;  // In the first.
  };

  // The pools as they are now, a row for each. With these, Settings has them as they began.
  struct Pools {
    Field given;  // 2^64 - 2 for one that sizes itself.
    Field unified, storage;
    std::uint64_t fraction_bits, storage_fraction_bits;
  };

  // Further shares of the hits, and of the reads. The first have `hit_rows` for each `groups` rows
  // of the table of groups, or part of that.
  struct Stripes {
    std::uint64_t groups, hit_rows;
    Field memory_hits, disk_hits;
    std::uint64_t read_rows;
    Field read_blocks, read_bytes, read_busy_ns;
    Field read_latency;  // Of the first stripe. The others follow as their blocks do.
  };

  std::uint64_t version;
  Settings settings;
  Journal journal;
  Move move;
  Blocks blocks;
  Groups groups;
  Slots slots;
  UserMemory user_memory;
  Counters counters;

  // From version 2 on.
  Leases leases;
  Field lost_blocks;  // By the group's row.
  Disk disk;
  Unsaved unsaved;
  Field user_memory_only_read;  // Its lock's holder changes nothing.
  Staging staging;              // All 0 in a store that has none.
  Stashes stashes;
  Pools pools;
  Stripes stripes;
};
static_assert(offsetof(Description, leases) == 1272 && sizeof(Description) == 1744 &&
                  std::has_unique_object_representations_v<Description>,
              "a released description never changes");

Description describe(const Segment& segment);

class Counter;
struct Statistics;
std::array<Counter*, 17> lasting_counters(Statistics& statistics);

}  // namespace spillway::segment
