#include "tests/support/data.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace spillway::testing {
namespace {

std::uint64_t pattern_word(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t word = (index + 1) * 0x9e3779b97f4a7c15U + seed * 0xd1342543de82ef95U;
  word = (word ^ (word >> 32U)) * 0xd6e8feb86659fd93U;
  return word ^ (word >> 32U);
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed, std::uint64_t from) {
  std::byte* out = bytes.data();
  const std::uint64_t end = from + bytes.size();
  for (std::uint64_t at = from; at < end;) {
    const std::uint64_t word = pattern_word(seed, at / 8);
    if (at % 8 == 0 && end - at >= 8) {
      std::memcpy(out + (at - from), &word, 8);
      at += 8;
    } else {
      out[at - from] = reinterpret_cast<const std::byte*>(&word)[at % 8];
      ++at;
    }
  }
}

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

bool is_pattern(std::span<const std::byte> bytes, std::uint64_t seed, std::uint64_t from) {
  std::array<std::byte, 4096> expected{};
  for (std::size_t at = 0; at < bytes.size(); at += expected.size()) {
    const std::size_t count = std::min(expected.size(), bytes.size() - at);
    fill_pattern({expected.data(), count}, seed, from + at);
    if (std::memcmp(expected.data(), bytes.data() + at, count) != 0) return false;
  }
  return true;
}

}  // namespace spillway::testing
