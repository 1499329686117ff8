#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "iouring/read/frames.hpp"

// Hands open spill files to a worker that cannot see their volume, over a socket beside the segment
// that has the segment's owner and mode. Never a directory, whose `..` would lead out of a
// container.
//
// A question is one datagram with a socket for its answer, so a stopped worker holds nobody up.
namespace spillway::iouring {

// `like` is the segment's descriptor.
Result<os::Descriptor> listen_for_readers(const std::string& path, int like);
// Answers the questions that have come.
void answer_readers(int socket, const std::function<Result<SpillFile>(std::uint32_t)>& open);

// Nothing if no socket of that user's has answered in that time.
std::optional<Result<SpillFile>> ask_for_file(const std::string& path, uid_t owner,
                                              std::uint32_t file, bool direct,
                                              std::chrono::milliseconds wait_limit);

}  // namespace spillway::iouring
