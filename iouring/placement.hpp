#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "iouring/files/request.hpp"
#include "iouring/format/record.hpp"

// Where the writer puts a record, and how much space that takes. Readers depend on none of it.
namespace spillway::iouring {

// From this size on, callers align their blocks in memory. A payload that starts on a sector is
// read straight into them.
inline constexpr std::uint64_t kMinPayloadOnSector = 64 * kKiB;
// One that starts on a page is also written straight from them, which from here on is worth a
// page for each header.
inline constexpr std::uint64_t kMinPayloadOnPage = 256 * kKiB;
// A larger block has a file of its own, which costs less than repacking it once.
inline constexpr std::uint64_t kMaxPackedBlock = 512 * kKiB;

// Puts the payload that follows on a page boundary.
inline std::uint64_t first_frame_offset(std::string_view name) { return kPage - header_size(name); }

// Whether it goes to a pack, where it can share a transfer with others. A copy that moves must not
// grow, as one compressed frame would in a file of its own.
inline bool is_batched(const WriteRequest& job) {
  return !job.stream_frame && !job.begins_stream &&
         job.bytes.size() <= (job.source.file == 0 ? kMaxPackedBlock : kFrameSize);
}

// The first place at or after `from` for a record with a payload of that size.
inline std::uint64_t record_offset(std::string_view name, std::uint64_t size, std::uint64_t from) {
  if (size < kMinPayloadOnSector) return from;
  const std::size_t header = header_size(name);
  return round_up(from + header, size < kMinPayloadOnPage ? kSector : kPage) - header;
}
inline std::uint64_t record_offset(const WriteRequest& job, std::uint64_t from) {
  return record_offset(job.name, job.bytes.size(), from);
}

// A persistent store keeps its bound on disk use only if it can repack a small part of itself at
// a time.
inline std::uint64_t pack_size_for(std::uint64_t live_bytes) {
  return std::clamp(live_bytes / 16, kMiB, kPackSize);
}

// At most: compression may save some.
inline std::uint64_t space_needed(const WriteRequest& job) {
  const std::uint64_t overhead = is_batched(job) ? record_offset(job, 0) + header_size(job.name)
                                                 : frame_count(job.bytes.size()) * kPage;
  return round_up(overhead + job.bytes.size(), kPage);
}

}  // namespace spillway::iouring
