#include "tools/bench/blocks.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace spillway::bench {

Payload::Payload(std::size_t max_block_size, std::size_t variety)
    : stride_((max_block_size + kPage - 1) / kPage * kPage),
      variants_(std::max<std::size_t>(1, variety / stride_)),
      bytes_(stride_ * variants_) {
  std::mt19937_64 random;  // Every process must make the same bytes.
  for (std::size_t at = 0; at < bytes_.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(bytes_.data() + at, &word, sizeof word);
  }
}

void Payload::verify(BlockId id, std::size_t size, std::span<const std::byte> found) {
  if (found.size() == size && std::memcmp(found.data(), of(id, size).data(), size) == 0) return;
  fail(Code::kCorrupt, "block " + std::to_string(id) + " came back with other bytes than were put");
}

std::uint64_t sum_of_words(std::span<const std::byte> bytes) {
  const auto word_at = [&](std::size_t at) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, sizeof word);
    return word;
  };
  // Four sums that do not wait for each other, so that memory sets the pace.
  std::array<std::uint64_t, 4> sums{};
  std::size_t at = 0;
  for (; at + 32 <= bytes.size(); at += 32) {
    sums = {sums[0] + word_at(at), sums[1] + word_at(at + 8), sums[2] + word_at(at + 16),
            sums[3] + word_at(at + 24)};
  }
  for (; at + 8 <= bytes.size(); at += 8) sums[0] += word_at(at);
  return sums[0] + sums[1] + sums[2] + sums[3];
}

std::vector<BlockId> shuffled_ids(std::size_t count, std::uint64_t seed) {
  std::vector<BlockId> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, std::mt19937_64(seed));
  return ids;
}

}  // namespace spillway::bench
