#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "iouring/read/descriptor_cache.hpp"
#include "iouring/read/finding.hpp"
#include "shm/store/disk/jobs.hpp"

// Reading a block's disk copy in the calling process, with no lock and no help from the
// coordinator. Nothing keeps a copy where it is: a reader that finds no sound record there looks at
// the row again.
namespace spillway::store {

class BlockRead;
class ReadBatch;

// Fills `into` with whole frames from `first_frame` on. The row must stay this block's meanwhile,
// as by a pin. After kCorrupt, `tried` is for lose_if_still_at(). `batch` is looked in first.
// The call counts as a block of its own, or else as part of `stream`.
Status read_copy(const Segment& segment, segment::Tenure reader, Id id, std::uint64_t first_frame,
                 std::span<std::byte> into, const segment::WaitLimit& wait_limit, Location& tried,
                 ReadBatch* batch = nullptr, BlockRead* stream = nullptr);
// Removes a damaged block, so that it can be computed again, and returns what its reader is told.
Status lose_if_still_at(Locked& locked, Id id, const Location& damaged, const Status& cause);

// Nothing while it is being changed.
std::optional<Location> location_of(const Segment& segment, Id id);
// With a timeout of zero it does not ask the coordinator for a file that this process cannot see.
Result<iouring::SharedFile> open_file(const Segment& segment, std::uint32_t id, bool direct,
                                      const segment::WaitLimit& wait_limit);

iouring::SpillDirectories spill_directories_of(const Segment& segment);
// See iouring/read/file_socket.hpp.
std::string file_socket_path(uid_t user, const segment::Preamble& preamble);

}  // namespace spillway::store
