#pragma once

#include <string>

#include "tools/bench/spill_work.hpp"

namespace spillway::bench {

std::string spill_text(const SpillWork& work, const SpillOutcome& outcome);
std::string spill_json(const SpillWork& work, const SpillOutcome& outcome);

}  // namespace spillway::bench
