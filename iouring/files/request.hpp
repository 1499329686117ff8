#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "iouring/format/location.hpp"
#include "spillway/status.hpp"

// Work for a SpillStore. The caller owns a request, and keeps it and all that it points to in place
// until it is done or the store is gone. So the store allocates nothing for it.
namespace spillway::iouring {

// How a set of requests is getting on. A frame is counted once for each try.
struct RequestCounts {
  std::uint64_t frames_started = 0;
  std::uint64_t frames_ended = 0;
  std::size_t requests_done = 0;
};

// A whole block, of any size from 0, whose `location` is the result. Or one frame of the stream at
// `location`. If the bytes change meanwhile, only this copy is spoiled. No byte outside them is
// read. Fails with kNoSpace or kIo; a whole block then leaves nothing to release.
struct WriteRequest {
  std::string_view name;
  Location location;
  RequestCounts* counts = nullptr;
  std::span<const std::byte> bytes;
  std::optional<std::uint64_t> stream_frame;
  // In place of a write, makes the file of a block whose frames arrive one by one: in any order,
  // and again after a restart. All but the last are whole. Release it if a frame fails. If
  // `location` is a stream's already, the result is a copy of that in another, working directory.
  bool begins_stream = false;
  // It is part of a round of repacking, which has set room aside. So it goes first, and fails
  // rather than wait.
  bool repacks = false;
  // In place of `bytes`: this copy, which is read into `buffer`. Fails with kCorrupt if it is
  // damaged.
  Location source;
  std::span<std::byte> buffer;

  // The rest is the store's to write. Until it is done, read neither `status` nor `location`.
  bool done = false;
  Status status;
  bool met_full_disk = false;
  std::uint8_t files_lost = 0;
  std::uint32_t in_flight = 0;
  std::uint64_t frames_started = 0;
  std::optional<std::uint64_t> removals_when_short;
  std::vector<std::size_t> failed_in;

  void finish() {
    done = true;
    ++counts->requests_done;
  }
};

// What the store's thread tells its caller's of a request.
struct Event {
  enum class Kind : std::uint8_t { kFrameStarted, kFrameEnded, kDone };
  WriteRequest* request;
  Kind kind;
};

// Why packs are to be emptied.
struct RepackingNeed {
  std::uint64_t most_bytes = UINT64_MAX;  // Of live records. The first pack may have more.
  bool at_rest = false;                   // No space is on its way back.
  bool can_evict = false;                 // Room can be made by dropping blocks too.
  bool last_resort = false;               // Otherwise a write is refused, so any waste counts.
};

// The packs whose live records the caller writes again and releases.
struct Round {
  std::vector<std::uint32_t> packs;
  std::uint64_t live_bytes = 0;
};

}  // namespace spillway::iouring
