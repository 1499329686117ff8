#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tools/cli/command.hpp"

namespace spillway::bench {

// Runs a benchmark and returns the exit status, printing what it throws.
int run_to_exit_status(const std::function<void()>& benchmark);

// --duration, which must be above zero and finite.
void duration_option(tools::Command& command, Timeout& target, std::string help);
// A size above zero.
void amount_option(tools::Command& command, std::string name, std::uint64_t& target,
                   std::string help);
// An option that takes some of `choices`, with commas between or by being repeated.
void choices_option(tools::Command& command, std::string name, const std::string& help,
                    const std::vector<std::string>& choices, std::vector<std::string>& chosen);

}  // namespace spillway::bench
