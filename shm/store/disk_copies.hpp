#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "iouring/read/finding.hpp"
#include "iouring/read/run.hpp"
#include "shm/store/jobs.hpp"

// Reading a block's disk copy in the calling process, with no lock and no help from the
// coordinator. Nothing keeps a copy where it is: a reader that finds no sound record there looks at
// the row again.
namespace spillway::store {

// Reading through a gap this small is cheaper than another request.
inline constexpr std::uint64_t kLargestGap = 16 * kKiB;

// Fills `into` with whole frames from `first_frame` on. The row must stay this block's meanwhile,
// as by a pin. After kCorrupt, `tried` is for lose_if_still_at(). `run` is looked in first.
Status read_copy(const Segment& segment, segment::Tenure reader, Id id, std::uint64_t first_frame,
                 std::span<std::byte> into, const segment::Patience& patience, Location& tried,
                 const iouring::Run* run = nullptr);
// Removes a damaged block, so that it can be computed again, and returns what its reader is told.
Status lose_if_still_at(Locked& locked, Id id, const Location& damaged, const Status& cause);

// Has the disk start on these blocks together, for reads that follow soon.
void read_ahead(const Segment& segment, std::span<const Id> ids, const segment::Patience& patience);

iouring::SpillDirectories spill_directories_of(const Segment& segment);
// See iouring/read/file_socket.hpp.
std::string file_socket_path(uid_t user, const segment::Preamble& preamble);

}  // namespace spillway::store
