#pragma once

#include <string>
#include <vector>

// What the page cache holds of a store's spill directories. Both throw on failure.
namespace spillway::bench {

// Returns once all that was written to their file systems is on the device.
void sync_file_systems(const std::vector<std::string>& directories);
// Makes the next reads of their files go to the device.
void drop_cached_files(const std::vector<std::string>& directories);

}  // namespace spillway::bench
