#include "shm/coordinator/persist/catalog/chunks.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "iouring/format/page.hpp"
#include "iouring/format/version.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint32_t kChunkMagic = 0x43575053;  // "SPWC".
constexpr std::uint16_t kShardsChunk = 0;
constexpr std::uint16_t kManifestChunk = 1;

struct ChunkHeader {
  std::uint32_t magic = kChunkMagic;
  std::uint16_t version = kSpillFormatVersion;
  std::uint16_t kind = 0;
  std::uint64_t number = 0;
  std::uint64_t length = 0;
  std::uint64_t checksum = 0;
};
static_assert(sizeof(ChunkHeader) == 32 && std::endian::native == std::endian::little);

// Little is lost with one chunk, and little is padding.
constexpr std::size_t kUsualPayload = 4 * kPage - sizeof(ChunkHeader);

struct Chunk {
  ChunkHeader header;
  std::string_view payload;
  std::size_t copy = 0;
  std::uint64_t offset = 0;
};

std::uint64_t chunk_checksum(ChunkHeader header, std::string_view payload) {
  header.checksum = 0;
  return XXH3_64bits_withSeed(&header, sizeof header, XXH3_64bits(payload.data(), payload.size()));
}

std::optional<Chunk> chunk_at(std::string_view bytes) {
  Chunk chunk;
  if (bytes.size() < sizeof chunk.header) return std::nullopt;
  std::memcpy(&chunk.header, bytes.data(), sizeof chunk.header);
  chunk.payload = bytes.substr(sizeof chunk.header, chunk.header.length);
  const bool sound = chunk.header.magic == kChunkMagic &&
                     chunk.payload.size() == chunk.header.length &&
                     chunk_checksum(chunk.header, chunk.payload) == chunk.header.checksum;
  return sound ? std::optional(chunk) : std::nullopt;
}

void find_chunks(std::string_view file, std::size_t copy, std::vector<Chunk>& chunks,
                 Replay& result) {
  const std::uint64_t used = file.find_last_not_of('\0') + 1;  // It wraps to 0 if all are zero.
  std::uint64_t& at = result.ends[copy];
  while (at < used) {
    if (const std::optional<Chunk> chunk = chunk_at(file.substr(at))) {
      chunks.push_back({chunk->header, chunk->payload, copy, at});
      at += round_up(sizeof(ChunkHeader) + chunk->payload.size(), kPage);
    } else {
      ++result.unreadable_pages;
      at += kPage;
    }
  }
}

// A rewrite goes from a manifest at the start of a file to the next manifest. Returns the first
// number of the last one that lacks no chunk, or 0.
std::uint64_t find_last_whole_rewrite(const std::vector<Chunk>& chunks) {
  std::uint64_t whole = 0;
  std::uint64_t begun = 0;
  std::uint64_t previous = 0;
  for (const Chunk& chunk : chunks) {
    const std::uint64_t number = chunk.header.number;
    if (number - std::exchange(previous, number) > 1) begun = 0;
    if (chunk.header.kind != kManifestChunk) continue;
    if (chunk.offset == 0) {
      begun = number;
    } else if (begun != 0) {
      whole = std::exchange(begun, 0);
    }
  }
  return whole;
}

std::size_t find_weaker_copy(const std::vector<Chunk>& chunks) {
  if (chunks.empty()) return 0;
  std::array<std::uint64_t, 2> reach{};
  reach.fill(chunks.front().header.number);
  for (const Chunk& chunk : chunks) {
    if (chunk.header.number == reach[chunk.copy]) ++reach[chunk.copy];
  }
  return reach[1] < reach[0] ? 1 : 0;
}

bool apply_chunk(const Chunk& chunk, Replay& result) {
  if (chunk.header.kind == kShardsChunk) return split_records(chunk.payload, result.shards);
  Manifest manifest;
  if (chunk.header.kind != kManifestChunk || !parse_manifest(chunk.payload, manifest)) return false;
  result.manifest = std::move(manifest);
  return true;
}

void apply_chunks(const std::vector<Chunk>& chunks, Replay& result) {
  if (chunks.empty()) return;
  const auto note_missing = [&](std::uint64_t first, std::uint64_t count) {
    if (result.chunks_in_neither == 0) result.first_missing = first;
    result.chunks_in_neither += count;
  };
  // More than the opening manifest has gone before it.
  if (chunks.front().offset > kPage) note_missing(1, 1);
  result.next_number = chunks.front().header.number;
  for (std::size_t next = 0; next < chunks.size();) {
    const Chunk& chunk = chunks[next++];
    const std::uint64_t number = chunk.header.number;
    if (next < chunks.size() && chunks[next].header.number == number) {
      ++next;
    } else {
      ++result.chunks_in_one_copy;
    }
    if (number > result.next_number) note_missing(result.next_number, number - result.next_number);
    if (!apply_chunk(chunk, result)) note_missing(number, 1);
    result.next_number = number + 1;
  }
  note_missing(result.next_number, 0);
}

}  // namespace

void ChunkWriter::add_chunk(std::uint16_t kind, std::string_view payload) {
  ChunkHeader header{.kind = kind, .number = next_number_++, .length = payload.size()};
  header.checksum = chunk_checksum(header, payload);
  bytes_.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  bytes_.resize(round_up(bytes_.size(), kPage));
}

void ChunkWriter::add(const Manifest& manifest) {
  add_chunk(kManifestChunk, manifest_bytes(manifest));
}

void ChunkWriter::add(std::span<const ShardRecord> records) {
  std::string payload;
  for (const ShardRecord& record : records) {
    if (!payload.empty() && payload.size() + record.bytes.size() > kUsualPayload) {
      add_chunk(kShardsChunk, payload);
      payload.clear();
    }
    payload += record.bytes;
  }
  if (!payload.empty()) add_chunk(kShardsChunk, payload);
}

void Replay::apply(std::span<const ShardRecord> records) {
  shards.insert(shards.end(), records.begin(), records.end());
  std::vector<bool> seen(kShardCount);
  for (auto record = shards.rbegin(); record != shards.rend(); ++record) {
    if (seen[record->shard]) record->listings = 0;
    seen[record->shard] = true;
  }
  std::erase_if(shards, [](const ShardRecord& record) { return record.listings == 0; });
}

Result<Replay> replay(const std::array<std::string, 2>& copies, std::uint64_t last) {
  Replay result;
  std::vector<Chunk> chunks;
  for (std::size_t copy = 0; copy < copies.size(); ++copy)
    find_chunks(copies[copy], copy, chunks, result);
  for (const Chunk& chunk : chunks) {
    if (chunk.header.version <= kSpillFormatVersion) continue;
    return Status(Code::kIncompatible,
                  "it has spill format " + std::to_string(chunk.header.version) +
                      ", and this program has " + std::to_string(kSpillFormatVersion) +
                      "; use the release that wrote it");
  }
  std::erase_if(chunks, [&](const Chunk& chunk) { return chunk.header.number > last; });
  std::ranges::sort(chunks, {}, [](const Chunk& chunk) { return chunk.header.number; });
  // What is left of an older log may have a block's record and lack that of its removal.
  const std::uint64_t start = find_last_whole_rewrite(chunks);
  result.has_whole_rewrite = start != 0;
  result.chunks_in_one_copy =
      std::erase_if(chunks, [&](const Chunk& chunk) { return chunk.header.number < start; });
  result.weaker_copy = find_weaker_copy(chunks);
  apply_chunks(chunks, result);
  result.apply({});
  return result;
}

}  // namespace spillway::iouring
