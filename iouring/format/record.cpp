#include "iouring/format/record.hpp"

#include <lz4.h>
#include <xxhash.h>
#ifdef SPILLWAY_XXH_DISPATCH
#include <xxh_x86dispatch.h>  // The same hashes, with the widest vectors that this CPU has.
#endif

#include <algorithm>
#include <bit>
#include <cstring>

namespace spillway::iouring {
namespace {

constexpr std::array<char, 4> kRecordMagic{'S', 'P', 'W', 'R'};

struct FixedHeader {
  std::array<char, 4> magic;
  std::uint16_t version;
  Codec codec;
  std::uint8_t name_size;
  std::uint64_t frame;
  std::uint32_t raw_size;
  std::uint32_t stored_size;
  std::uint64_t checksum;
};
static_assert(sizeof(FixedHeader) == kFixedHeaderSize, "format changed: bump kSpillFormatVersion");
static_assert(std::endian::native == std::endian::little, "the format is little-endian");

std::uint64_t record_checksum(std::span<const std::byte> header,
                              std::span<const std::byte> payload) {
  std::array<std::byte, kFixedHeaderSize + kMaxRecordName> blanked;
  std::memcpy(blanked.data(), header.data(), header.size());
  std::memset(&blanked[offsetof(FixedHeader, checksum)], 0, sizeof(FixedHeader::checksum));
  return XXH3_64bits_withSeed(blanked.data(), header.size(),
                              XXH3_64bits(payload.data(), payload.size()));
}

Status corrupt(std::string reason) { return {Code::kCorrupt, std::move(reason)}; }

bool sizes_agree(const FixedHeader& fixed) {
  if (fixed.raw_size > kFrameSize) return false;
  if (fixed.codec == Codec::kRaw) return fixed.stored_size == fixed.raw_size;
  return fixed.stored_size > 0 && fixed.stored_size < fixed.raw_size;
}

}  // namespace

Status check_location(const Location& location, std::string_view name, std::uint64_t block_size) {
  const std::uint64_t frames = frame_count(block_size);
  const bool plausible = name.size() <= kMaxRecordName && frames <= kMaxFrames &&
                         location.offset <= kPackSize && location.length <= kPackSize;
  if (plausible && (has_own_file(location) ||
                    location.length >= (frames - 1) * kFrameStride + header_size(name))) {
    return {};
  }
  return corrupt("the " + std::to_string(location.length) + " bytes at offset " +
                 std::to_string(location.offset) + " of spill file " +
                 std::to_string(location.file) + " cannot hold this block of " +
                 std::to_string(block_size) + " bytes; put the block again");
}

FramePlace locate_frame(const Location& location, std::string_view name, std::uint64_t block_size,
                        std::uint64_t frame) {
  const std::uint64_t raw_size = std::min(kFrameSize, block_size - frame * kFrameSize);
  FramePlace place{name, frame, raw_size, location.offset + frame * kFrameStride, raw_size};
  if (!has_own_file(location)) {
    place.payload_room =
        std::min(raw_size, location.offset + location.length - place.payload_offset());
  }
  return place;
}

Result<RecordHeader> parse_header(std::span<const std::byte> bytes) {
  if (bytes.size() < kFixedHeaderSize) return corrupt("the file ends before the record's header");
  FixedHeader fixed;
  std::memcpy(&fixed, bytes.data(), sizeof fixed);
  if (fixed.magic != kRecordMagic) return corrupt("no record starts there");
  if (fixed.version < kOldestSpillFormatVersion || fixed.version > kSpillFormatVersion) {
    return corrupt("the record has format version " + std::to_string(fixed.version) +
                   " and this build reads up to version " + std::to_string(kSpillFormatVersion));
  }
  if (fixed.codec > Codec::kLz4) return corrupt("the record has an unknown codec");
  if (!sizes_agree(fixed)) return corrupt("the record's lengths contradict each other");
  const auto rest = bytes.subspan(kFixedHeaderSize);
  if (rest.size() < fixed.name_size) return corrupt("the record's name is too long or cut short");
  const std::string_view name(reinterpret_cast<const char*>(rest.data()), fixed.name_size);
  return RecordHeader{fixed.codec,       fixed.frame,    fixed.raw_size,
                      fixed.stored_size, fixed.checksum, name};
}

RecordCodec::Encoded RecordCodec::encode(std::string_view name, std::uint64_t frame,
                                         std::span<const std::byte> bytes, bool compress) {
  const auto payload = compress ? compressed(bytes) : bytes;
  FixedHeader fixed{.magic = kRecordMagic,
                    .version = kSpillFormatVersion,
                    .codec = payload.size() < bytes.size() ? Codec::kLz4 : Codec::kRaw,
                    .name_size = static_cast<std::uint8_t>(name.size()),
                    .frame = frame,
                    .raw_size = static_cast<std::uint32_t>(bytes.size()),
                    .stored_size = static_cast<std::uint32_t>(payload.size()),
                    .checksum = 0};
  const std::span header(header_.data(), header_size(name));
  std::memcpy(header.data(), &fixed, sizeof fixed);
  name.copy(reinterpret_cast<char*>(header.data()) + sizeof fixed, name.size());
  fixed.checksum = record_checksum(header, payload);
  std::memcpy(header.data(), &fixed, sizeof fixed);
  return {header, payload, fixed.codec};
}

// Returns `bytes` themselves unless LZ4 saves a sixteenth, which pays for losing zero-copy reads.
std::span<const std::byte> RecordCodec::compressed(std::span<const std::byte> bytes) {
  if (bytes.empty()) return bytes;
  input_.resize(kFrameSize);
  output_.resize(kFrameSize);
  // LZ4 promises nothing if its input changes under it, and the caller's bytes may.
  std::memcpy(input_.data(), bytes.data(), bytes.size());
  const auto size = static_cast<int>(bytes.size());
  const int stored =
      LZ4_compress_default(input_.data(), output_.data(), size, size - size / 16 - 1);
  if (stored <= 0) return bytes;
  return std::as_bytes(std::span(output_.data(), static_cast<std::size_t>(stored)));
}

Status RecordCodec::decode(const FramePlace& expected, std::span<const std::byte> header,
                           std::span<std::byte> frame, std::size_t available) {
  const auto found = parse_header(header);
  if (!found) return found.status();
  if (found->name != expected.name || found->frame != expected.frame) {
    return corrupt("the record belongs to another block or frame");
  }
  if (found->raw_size != frame.size()) {
    return corrupt("the record holds " + std::to_string(found->raw_size) + " bytes, not " +
                   std::to_string(frame.size()));
  }
  if (found->stored_size > available) return corrupt("the record is cut short");
  if (found->checksum !=
      record_checksum(header.first(header_size(found->name)), frame.first(found->stored_size))) {
    return corrupt("the record's checksum does not match");
  }
  return found->codec == Codec::kLz4 ? expand(frame, found->stored_size) : Status();
}

Status RecordCodec::expand(std::span<std::byte> frame, std::size_t stored_size) {
  const auto* stored = reinterpret_cast<const char*>(frame.data());
  input_.assign(stored, stored + stored_size);
  const auto size = static_cast<int>(frame.size());
  const int expanded = LZ4_decompress_safe(input_.data(), reinterpret_cast<char*>(frame.data()),
                                           static_cast<int>(stored_size), size);
  return expanded == size ? Status() : corrupt("the record's LZ4 data is invalid");
}

Status damaged_copy(const std::string& path, const FramePlace& place, const Status& cause) {
  return corrupt("spill file " + path + " is damaged at offset " + std::to_string(place.offset) +
                 ": " + cause.message() + "; check the disk and put the block again");
}

}  // namespace spillway::iouring
