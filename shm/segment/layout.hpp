#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "alloc/sizing.hpp"
#include "shm/segment/preamble.hpp"

namespace spillway::segment {

// Fixed when a store is created. It follows the preamble, and all offsets derive from it.
struct Shape {
  alloc::CarveUp sizes;
  std::uint32_t max_blocks = 0;
  std::uint32_t max_workers = 0;
  std::uint64_t unroll_threshold = 0;
  double unroll_growth = 0;
  std::int64_t created_unix_seconds = 0;
  std::int64_t shared_with = -1;  // A gid.
  std::uint32_t spill_sub_directories = 0;
  std::uint32_t stamps_from_tsc = 0;
  std::uint32_t huge_pages = 0;
};

struct Header {
  Preamble preamble;
  Shape shape;
};

struct Region {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size; }
};

// Where everything is. Tables are sized for the limits, and backed as they come into use.
struct Layout {
  explicit Layout(const Shape& shape);

  std::uint32_t slot_count;
  std::uint32_t transit_count;
  std::uint32_t extent_count;
  std::uint64_t bucket_count;  // A power of two.
  std::uint64_t pin_row_stride;

  Region control;
  Region slots;
  Region buckets;
  Region transit;
  Region keys;
  Region stamps;
  Region entries;
  Region extents;
  Region name_tails;
  Region groups;
  Region tasks;
  Region pins;
  Region pools;  // Both arenas.
  std::array<Region, 2> arenas;
  Region user;
  std::uint64_t total;
};

// Checks the first bytes of a segment of `file_size` bytes. Fails with kNoStore if it is not being
// served yet or any more, kIncompatible for another layout version, and kCorrupt.
Result<Shape> parse_header(std::span<const std::byte> bytes, std::uint64_t file_size,
                           const std::string& store);

}  // namespace spillway::segment
