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
struct Tally {
  std::uint64_t frames_started = 0;
  std::uint64_t frames_ended = 0;
  std::size_t requests_done = 0;
};

struct Request {
  std::string_view name;
  Location location;
  Tally* tally = nullptr;

  // The rest is the store's to write. Until it is done, read neither `status` nor `location`.
  bool done = false;
  Status status;

  void finish() {
    done = true;
    ++tally->requests_done;
  }
};

// A whole block, of any size from 0, whose `location` is the result. Or one frame of the stream at
// `location`. If the bytes change meanwhile, only this copy is spoiled. No byte outside them is
// read. Fails with kNoSpace or kIo; a whole block then leaves nothing to release.
struct WriteRequest : Request {
  std::span<const std::byte> bytes;
  std::optional<std::uint64_t> stream_frame;
  // In place of a write, makes the file of a block whose frames arrive one by one: in any order,
  // and again after a restart. All but the last are whole. Release it if a frame fails. If
  // `location` is a stream's already, the result is a copy of that in another, working directory.
  bool begins_stream = false;
  // For a block that is on disk already. It goes first, may overdraw the room by a little, and
  // fails rather than wait for more.
  bool repacks = false;

  // The store's.
  bool met_full_disk = false;
  std::uint8_t files_lost = 0;
  std::uint32_t in_flight = 0;
  std::uint64_t frames_started = 0;
  std::optional<std::uint64_t> reclaimed_when_short;
  std::vector<std::size_t> failed_in;
};

// For repacking: fills `into` with a whole block. Fails with kCorrupt if the file is missing or
// short, or a record is not this block's or is damaged; with kIo if a retry might work.
struct ReadRequest : Request {
  std::span<std::byte> into;
};

// What the store's thread tells its caller's of a request.
struct Event {
  enum class Kind : std::uint8_t { kFrameStarted, kFrameEnded, kDone };
  Request* request;
  Kind kind;
};

// A pack whose live records keep much more space than they fill.
struct ThinPack {
  std::uint32_t file = 0;
  bool keeps_dead_pages = false;  // Then its large records, too, have to move.
};

}  // namespace spillway::iouring
