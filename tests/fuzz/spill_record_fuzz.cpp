#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "iouring/format/record.hpp"

namespace {

using spillway::iouring::FramePlace;
using spillway::iouring::header_size;
using spillway::iouring::parse_header;
using spillway::iouring::RecordCodec;
using spillway::iouring::RecordHeader;

// A fuzzer never guesses a checksum, so this supplies it and opens the way to the LZ4 decoder.
void repair_checksum(std::span<std::byte> header, std::span<const std::byte> payload) {
  constexpr std::size_t kChecksumAt = 24;
  std::memset(&header[kChecksumAt], 0, sizeof(std::uint64_t));
  const std::uint64_t checksum = XXH3_64bits_withSeed(header.data(), header.size(),
                                                      XXH3_64bits(payload.data(), payload.size()));
  std::memcpy(&header[kChecksumAt], &checksum, sizeof checksum);
}

void decode_as_claimed(const RecordHeader& claimed, std::span<const std::byte> input) {
  static RecordCodec codec;
  const auto rest = input.subspan(header_size(claimed.name));
  const auto payload = rest.first(std::min<std::size_t>(rest.size(), claimed.stored_size));
  std::vector<std::byte> header(input.begin(), rest.begin());
  std::vector<std::byte> frame(claimed.raw_size);
  const auto decodes = [&] {
    std::copy(payload.begin(), payload.end(), frame.begin());
    const FramePlace expected{.name = claimed.name, .frame = claimed.frame};
    return codec.decode(expected, header, frame, payload.size()).ok();
  };
  if (decodes()) return;

  repair_checksum(header, payload);
  const bool whole = payload.size() == claimed.stored_size;
  const bool raw = claimed.codec == spillway::iouring::Codec::kRaw;
  if (decodes() ? !whole : whole && raw) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto input = std::as_bytes(std::span(data, size));
  if (const auto header = parse_header(input)) decode_as_claimed(*header, input);
  return 0;
}
