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

std::vector<BlockId> shuffled_ids(std::size_t count, std::uint64_t seed) {
  std::vector<BlockId> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, std::mt19937_64(seed));
  return ids;
}

}  // namespace spillway::bench
