#include "iouring/catalog/chunks.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "iouring/format/page.hpp"
#include "iouring/format/version.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint32_t kChunkMagic = 0x43575053;  // "SPWC".
constexpr std::uint16_t kShelvesChunk = 0;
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

// Returns how many pages it had to pass over.
std::uint64_t find_chunks(std::string_view file, std::vector<Chunk>& chunks) {
  std::uint64_t unreadable = 0;
  for (std::uint64_t at = 0; at < file.size();) {
    if (const std::optional<Chunk> chunk = chunk_at(file.substr(at))) {
      chunks.push_back(*chunk);
      at += round_up(sizeof(ChunkHeader) + chunk->payload.size(), kPage);
    } else {
      ++unreadable;
      at += kPage;
    }
  }
  return unreadable;
}

bool apply_chunk(const Chunk& chunk, Replay& result) {
  if (chunk.header.kind == kShelvesChunk) return split_records(chunk.payload, result.shelves);
  Manifest manifest;
  if (chunk.header.kind != kManifestChunk || !parse_manifest(chunk.payload, manifest)) return false;
  result.manifest = std::move(manifest);
  return true;
}

void drop_outdated(Replay& result) {
  std::vector<bool> seen(kShelfCount);
  for (auto record = result.shelves.rbegin(); record != result.shelves.rend(); ++record) {
    if (seen[record->shelf]) {
      record->listings = 0;
    } else if (record->listings == 0) {
      result.emptied.push_back(*record);
    }
    seen[record->shelf] = true;
  }
  std::erase_if(result.shelves, [](const ShelfRecord& record) { return record.listings == 0; });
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

void ChunkWriter::add(std::span<const ShelfRecord> records) {
  std::string payload;
  for (const ShelfRecord& record : records) {
    if (!payload.empty() && payload.size() + record.bytes.size() > kUsualPayload) {
      add_chunk(kShelvesChunk, payload);
      payload.clear();
    }
    payload += record.bytes;
  }
  if (!payload.empty()) add_chunk(kShelvesChunk, payload);
}

Result<Replay> replay(const std::array<std::string, 2>& copies) {
  Replay result;
  std::vector<Chunk> chunks;
  for (const std::string& copy : copies) result.unreadable_pages += find_chunks(copy, chunks);
  std::ranges::sort(chunks, {}, [](const Chunk& chunk) { return chunk.header.number; });
  for (std::size_t next = 0; next < chunks.size();) {
    const bool first = next == 0;
    const Chunk& chunk = chunks[next++];
    if (chunk.header.version > kSpillFormatVersion) {
      return Status(Code::kIncompatible,
                    "it has spill format " + std::to_string(chunk.header.version) +
                        ", and this program has " + std::to_string(kSpillFormatVersion) +
                        "; use the release that wrote it");
    }
    if (next < chunks.size() && chunks[next].header.number == chunk.header.number) {
      ++next;
    } else {
      ++result.chunks_in_one_copy;
    }
    if (!first && chunk.header.number > result.next_number)
      result.chunks_in_neither += chunk.header.number - result.next_number;
    if (!apply_chunk(chunk, result)) ++result.chunks_in_neither;
    result.next_number = chunk.header.number + 1;
  }
  drop_outdated(result);
  return result;
}

}  // namespace spillway::iouring
