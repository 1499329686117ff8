#pragma once

#include "tests/torture/record.hpp"

namespace spillway::torture {

// Takes up a lane where its last worker died, and uses the whole API until it is killed or throws
// Failure. `life` is the lane's when it was started.
[[noreturn]] void run_worker(Record& record, const AttachOptions& store, std::size_t lane,
                             std::uint16_t life, std::uint64_t seed, const std::string& seats);

}  // namespace spillway::torture
