#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "alloc/sizing.hpp"
#include "shm/segment/layout/description.hpp"
#include "shm/segment/layout/preamble.hpp"

namespace spillway::segment {

// Fixed when a store is created. All offsets derive from it.
struct Shape {
  alloc::CarveUp sizes;             // At the start. The ledgers have the pools' present ones.
  std::uint64_t longest_arena = 0;  // The addresses that each pool has to grow into.
  std::uint32_t max_blocks = 0;
  std::uint32_t max_workers = 0;
  std::uint64_t unroll_threshold = 0;
  double unroll_growth = 0;
  std::int64_t created_unix_seconds = 0;
  std::int64_t shared_with = -1;  // A gid.
  std::uint32_t spill_sub_directories = 0;
  std::uint32_t stamps_from_tsc = 0;
  std::uint32_t huge_pages = 0;
  std::uint32_t max_blocks_chosen = 0;  // If not, a later release may give it another default.
  std::uint64_t persistent = 0;         // Its catalog is then in the first spill directory.
  std::uint64_t read_only = 0;          // It is persistent, and its directories are only read.

  Pool default_pool() const { return sizes.pools[0].unified == 0 ? Pool::kOffHeap : Pool::kOnHeap; }
};

bool within_limits(const Shape& shape);
// In whole huge pages.
std::uint64_t first_backed_bytes(const Shape& shape, Pool pool);
std::uint64_t first_backed_bytes(const Shape& shape);

struct Header {
  Preamble preamble;
  Description description;
  Shape shape;
};

struct Region {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size; }
};

enum class Table : std::uint8_t {
  kBlocks,
  kBuckets,
  kNameTails,
  kGroups,
  kTasks,
  kStaging,   // A row is room for one frame.
  kExpiries,  // By the block's row. It has none until a put has a ttl.
};
inline constexpr std::size_t kTableCount = 7;

// Rows count from 0, which a table with an IdAllocator leaves unused.
struct TableLayout {
  std::vector<Region> columns;
  std::uint32_t most_rows = 0;
  std::uint32_t first_rows = 0;
  std::uint32_t longest_step = 0;

  std::uint64_t bytes(const Region& column, std::uint32_t rows) const {
    return column.size / most_rows * rows;
  }
};

// Where everything is in the file. The pools and the tables come last, spaced for their limits. The
// file is sparse there: only the parts in use have memory behind them, or are mapped.
struct Layout {
  explicit Layout(const Shape& shape);

  const TableLayout& table(Table which) const { return tables[static_cast<std::size_t>(which)]; }
  // The odd lines keep one block's cells out of a single cache set.
  std::uint64_t pin_row(std::uint32_t slot) const {
    return pins.offset + slot * pin_row_stride + slot % 64 * 64;
  }

  std::uint32_t slot_count;
  std::uint32_t first_buckets;
  std::uint64_t pin_row_stride;

  Region control;
  Region slots;
  Region changed_shards;  // Empty in a scratch store.
  Region user;
  std::uint64_t fixed_size;  // All of the above.

  Region pools;  // Both arenas.
  std::array<Region, 2> arenas;
  Region views;  // Holds nothing. At its addresses the pools are mapped again, read-only.
  Region keys;
  Region entries;
  Region extents;
  Region stamps;
  Region eviction_flags;
  Region buckets;
  Region name_tails;
  Region groups;
  Region group_hits;
  Region tasks;
  Region staging;
  Region expiries;
  Region pins;
  std::array<TableLayout, kTableCount> tables;
  std::uint64_t total;
};

// What one more block takes of the directory, with a short name and before any pin.
inline constexpr std::uint64_t kDirectoryBytesPerBlock = 180;

// Checks the first bytes of a segment of `file_size` bytes. Fails with kNoStore if it is not being
// served yet or any more, kIncompatible for another layout version, and kCorrupt.
Result<Shape> parse_header(std::span<const std::byte> bytes, std::uint64_t file_size,
                           const std::string& store);

}  // namespace spillway::segment
