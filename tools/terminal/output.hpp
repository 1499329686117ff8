#pragma once

#include <string_view>

#include "spillway/status.hpp"

// What a command tells its caller: output, complaints and an exit status.
namespace spillway::tools {

inline constexpr int kExitUsage = 2;

// 0 done, 1 no such block, 2 wrong usage or settings, 3 no room, 4 exists, 5 timed out, 6 no such
// store, 7 other.
int exit_status(Code code);
// Prints a failure on standard error, and returns the exit status.
int finish(const Status& status);
void warn(std::string_view message);
// Names the coordinator of a store that goes on though its file is gone. `store` is as for --store.
void warn_if_deleted(std::string_view store);

// Unbuffered, to standard output. Fails if not all of it could be written.
Status print(std::string_view text);
// The same to any descriptor; `destination` is for the message.
Status write_all(int fd, std::string_view bytes, std::string_view destination);

}  // namespace spillway::tools
