#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shm/coordinator/persist/catalog/contents.hpp"
#include "spillway/status.hpp"

// A catalog file is a log of numbered, checksummed sections, each on pages of its own. Pure
// functions on bytes.
namespace spillway::iouring {

class SectionWriter {
 public:
  explicit SectionWriter(std::uint64_t next_number) : next_number_(next_number) {}

  void add(const Manifest& manifest);
  void add(std::span<const ShardRecord> records);

  const std::string& bytes() const { return bytes_; }
  std::uint64_t next_number() const { return next_number_; }

 private:
  void add_section(std::uint16_t kind, std::string_view payload);

  std::string bytes_;
  std::uint64_t next_number_;
};

// What the two copies of a catalog say together. It points into them.
struct Replay {
  std::optional<Manifest> manifest;
  std::vector<ShardRecord> shards;  // The last record of each, unless that is empty.
  std::uint64_t next_number = 1;
  std::uint64_t first_missing = 1;      // The first section that counts and is in neither copy.
  bool has_whole_rewrite = false;       // Every copy starts with one, unless it is cut or damaged.
  std::array<std::uint64_t, 2> ends{};  // Only zeros follow.
  std::size_t weaker_copy = 0;          // The other has at least as much without a gap.

  std::uint64_t unreadable_pages = 0;
  std::uint64_t sections_in_one_copy = 0;
  std::uint64_t sections_in_neither = 0;

  bool flawless() const {
    return unreadable_pages + sections_in_one_copy + sections_in_neither == 0;
  }
  // As if they had been appended.
  void apply(std::span<const ShardRecord> records);
};

// Takes any bytes. Fails only with kIncompatible, for a later release's. Sections with numbers
// above `last` are left out.
Result<Replay> replay(const std::array<std::string, 2>& copies, std::uint64_t last = UINT64_MAX);

}  // namespace spillway::iouring
