#pragma once

#include <string>
#include <vector>

#include "spillway/report.hpp"

namespace spillway::figures {

// What an operator should know of, the most urgent first. One about the past ends in time.
// They may quote users' text.
std::vector<std::string> notices(const StoreReport& report);

// "Puts refused for lack of memory".
std::string failure_heading(const FailureReport& failure);
// What adopts the store once its coordinator is dead.
std::string restart_command(const StoreReport& report);

// Empty unless the store is persistent, and part of it is on a file system in memory.
std::string volatile_directory_notice(const StoreReport& report);

// The worker that has the store's lock and is stopped, if there is one.
const WorkerReport* stopped_lock_holder(const StoreReport& report);

}  // namespace spillway::figures
