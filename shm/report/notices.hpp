#pragma once

#include <string>
#include <vector>

#include "spillway/report.hpp"

namespace spillway::figures {

// What an operator should know of, the most urgent first. They may quote users' text.
std::vector<std::string> notices(const StoreReport& report);

// Empty unless the store is persistent, and part of it is on a file system in memory.
std::string volatile_directory_notice(const StoreReport& report);

// The worker that has the store's lock and is stopped, if there is one.
const WorkerReport* stopped_lock_holder(const StoreReport& report);

}  // namespace spillway::figures
