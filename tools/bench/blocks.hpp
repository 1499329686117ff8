#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "tools/bench/timing.hpp"

// The names and bytes of numbered blocks.
namespace spillway::bench {

using BlockId = std::uint32_t;

// Made in a few instructions, so that no table of names competes for the cache.
template <std::size_t Length>
class BasicName {
 public:
  explicit BasicName(BlockId id) {
    // One letter from 'a' to 'p' for each four bits.
    std::uint64_t letters = id;
    letters = (letters | letters << 16) & 0x0000ffff0000ffff;
    letters = (letters | letters << 8) & 0x00ff00ff00ff00ff;
    letters = (letters | letters << 4) & 0x0f0f0f0f0f0f0f0f;
    letters += 0x6161616161616161;
    text_.fill('-');
    std::memcpy(text_.data(), &letters, sizeof letters);
  }
  std::string_view text() const { return {text_.data(), Length}; }

 private:
  std::array<char, Length> text_;
};

using Name = BasicName<20>;  // The only length that Plasma takes.
using LongName = BasicName<32>;

// Random bytes, with a stamp in each page that says whose it is and where it belongs.
class Payload {
 public:
  static constexpr std::size_t kMinBlockSize = sizeof(std::uint64_t);

  // Blocks share no bytes until `variety` of them have gone by, which defeats compression.
  explicit Payload(std::size_t max_block_size, std::size_t variety = 0);

  // Valid until the next call.
  std::span<const std::byte> of(BlockId id, std::size_t size) {
    std::byte* const first = bytes_.data() + (variants_ > 1 ? id % variants_ * stride_ : 0);
    // The buffer is whole pages, so the last stamp may reach past `size`.
    for (std::size_t at = 0; at < size; at += kPage) {
      const std::uint64_t word = stamp(id, at);
      std::memcpy(first + at, &word, sizeof word);
    }
    return {first, size};
  }

  // Throws unless `found` is that block, byte for byte.
  void verify(BlockId id, std::size_t size, std::span<const std::byte> found);

 private:
  static constexpr std::size_t kPage = 4096;

  static std::uint64_t stamp(BlockId id, std::size_t at) {
    return ((std::uint64_t{id} << 32) + at / kPage + 1) * 0x9e3779b97f4a7c15;
  }

  std::size_t stride_;
  std::size_t variants_;
  std::vector<std::byte> bytes_;
};

// Reads every whole word of eight bytes.
std::uint64_t sum_of_words(std::span<const std::byte> bytes);

// 0 to count - 1, in an order that depends only on the seed.
std::vector<BlockId> shuffled_ids(std::size_t count, std::uint64_t seed);

}  // namespace spillway::bench
