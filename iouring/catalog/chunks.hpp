#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "iouring/catalog/listing.hpp"
#include "spillway/status.hpp"

// A catalog file is a log of numbered, checksummed chunks, each on pages of its own. Pure functions
// on bytes.
namespace spillway::iouring {

class ChunkWriter {
 public:
  explicit ChunkWriter(std::uint64_t next_number) : next_number_(next_number) {}

  void add(const Manifest& manifest);
  void add(std::span<const ShelfRecord> records);

  const std::string& bytes() const { return bytes_; }
  std::uint64_t next_number() const { return next_number_; }

 private:
  void add_chunk(std::uint16_t kind, std::string_view payload);

  std::string bytes_;
  std::uint64_t next_number_;
};

// What the two copies of a catalog say together. It points into them.
struct Replay {
  std::optional<Manifest> manifest;
  std::vector<ShelfRecord> shelves;  // The last record of each, unless that is empty.
  std::vector<ShelfRecord> emptied;  // Those that are.
  std::uint64_t next_number = 1;

  std::uint64_t unreadable_pages = 0;
  std::uint64_t chunks_in_one_copy = 0;
  std::uint64_t chunks_in_neither = 0;

  bool flawless() const { return unreadable_pages + chunks_in_one_copy + chunks_in_neither == 0; }
};

// Takes any bytes. Fails only with kIncompatible, for a later release's.
Result<Replay> replay(const std::array<std::string, 2>& copies);

}  // namespace spillway::iouring
