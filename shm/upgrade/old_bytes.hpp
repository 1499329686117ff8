#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "shm/segment/layout/description.hpp"

namespace spillway::upgrade {

// A segment of another layout, as plain bytes that are never written. It is read and not mapped, as
// a mapping would back each hole that it touched. A read that fails gives zeros and is remembered,
// so check damage() before acting on what was read.
class OldBytes {
 public:
  OldBytes(int fd, std::uint64_t size) : fd_(fd), size_(size) {}

  std::uint64_t size() const { return size_; }
  std::uint64_t number(const segment::Field& field, std::uint64_t row = 0);
  std::uint64_t word(std::uint64_t offset) { return number({.offset = offset, .bytes = 8}); }
  std::string text(const segment::Field& field, std::uint64_t row, std::size_t length);
  // For payloads, which no journal changes.
  void copy(std::uint64_t offset, std::span<std::byte> to);

  // Makes numbers and texts read as they would after the transactions of the dead were rolled
  // back or finished.
  void recover(const segment::Description& description);
  // Of a field of the stashes.
  std::vector<std::uint64_t> in_stashes(const segment::Description::Stashes& stashes,
                                        segment::Field field);
  std::uint64_t sum(const segment::Description::Stashes& stashes, const segment::Field& field);

  // The first thing found wrong, or empty.
  const std::string& damage() const { return damage_; }
  bool require(bool holds, const char* otherwise);

 private:
  struct Page {
    std::uint64_t start = UINT64_MAX;
    std::vector<std::byte> bytes;
  };

  void recover_one(const segment::Description::Journal& journal, bool has_rising_records);
  bool holds(std::uint64_t offset, std::uint64_t size);
  const Page& page_at(std::uint64_t offset);
  void read(std::uint64_t offset, std::span<std::byte> to);

  int fd_;
  std::uint64_t size_;
  std::map<std::uint64_t, std::byte> recovered_;
  std::vector<Page> pages_ = std::vector<Page>(1021);  // A prime, as tables start on round offsets.
  std::string damage_;
};

}  // namespace spillway::upgrade
