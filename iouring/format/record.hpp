#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "iouring/format/location.hpp"
#include "iouring/format/page.hpp"
#include "iouring/format/version.hpp"
#include "spillway/status.hpp"

// The records of spill files, as docs/internals/formats.md describes them. Pure functions on bytes.
namespace spillway::iouring {

inline constexpr std::size_t kFixedHeaderSize = 32;
inline constexpr std::size_t kMaxRecordName = 255;
// From one frame's record to the next: a whole frame, and a page that ends with the next header.
inline constexpr std::uint64_t kFrameStride = kFrameSize + kPage;
// Keeps every offset far from overflow.
inline constexpr std::uint64_t kMaxFrames = std::uint64_t{1} << 32;
inline constexpr std::uint64_t kPackSize = 64 * kMiB;

enum class Codec : std::uint8_t { kRaw = 0, kLz4 = 1 };

constexpr std::size_t header_size(std::string_view name) { return kFixedHeaderSize + name.size(); }
// An empty block has one empty frame.
constexpr std::uint64_t frame_count(std::uint64_t block_size) {
  return block_size == 0 ? 1 : (block_size - 1) / kFrameSize + 1;
}
constexpr bool has_own_file(const Location& location) { return location.length == 0; }

// The record that a reader expects, and the most that it can cover in the file.
struct FramePlace {
  std::string_view name;
  std::uint64_t frame = 0;
  std::uint64_t raw_size = 0;
  std::uint64_t offset = 0;
  std::uint64_t payload_room = 0;

  std::uint64_t payload_offset() const { return offset + header_size(name); }
  std::uint64_t end() const { return payload_offset() + payload_room; }
};

// Fails with kCorrupt unless `location` could hold such a block.
Status check_location(const Location& location, std::string_view name, std::uint64_t block_size);
FramePlace locate_frame(const Location& location, std::string_view name, std::uint64_t block_size,
                        std::uint64_t frame);

struct RecordHeader {
  Codec codec = Codec::kRaw;
  std::uint64_t frame = 0;
  std::uint32_t raw_size = 0;
  std::uint32_t stored_size = 0;
  std::uint64_t checksum = 0;
  std::string_view name;  // Points into the parsed bytes.
};

// Parses the header at the start of `bytes`, which may be anything. Fails with kCorrupt.
Result<RecordHeader> parse_header(std::span<const std::byte> bytes);

// Turns frames into records and back, with scratch space for one frame.
class RecordCodec {
 public:
  // Valid until the next call.
  struct Encoded {
    std::span<const std::byte> header;
    std::span<const std::byte> payload;  // The caller's own bytes if the codec is kRaw.
    Codec codec;
  };
  Encoded encode(std::string_view name, std::uint64_t frame, std::span<const std::byte> bytes,
                 bool compress);

  // `frame` has the expected raw size, and its first `available` bytes are what follows `header`
  // in the file. Verifies them and leaves the frame's content there, or fails with kCorrupt.
  Status decode(const FramePlace& expected, std::span<const std::byte> header,
                std::span<std::byte> frame, std::size_t available);

 private:
  std::span<const std::byte> compressed(std::span<const std::byte> bytes);
  Status expand(std::span<std::byte> frame, std::size_t stored_size);

  std::array<std::byte, kFixedHeaderSize + kMaxRecordName> header_{};
  std::vector<char> input_;
  std::vector<char> output_;
};

// Adds the file, the position and the remedy to a failure of decode().
Status damaged_copy(const std::string& path, const FramePlace& place, const Status& cause);

}  // namespace spillway::iouring
