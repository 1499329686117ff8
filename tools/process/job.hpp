#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::tools {

struct Job {
  std::vector<std::string> command;
  std::uint64_t copies = 1;
  // After the first failure, or the last copy's end, what still runs has this long to finish.
  Timeout grace = std::chrono::seconds(3);
};

// Runs the copies, forwards our signals to them, and returns the first failure's status as a shell
// would give it. No process of the job outlives this call or, if we are killed, us by long.
Result<int> run_job(const Job& job, const std::string& store);

}  // namespace spillway::tools
