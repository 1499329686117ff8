#pragma once

#include <string>
#include <vector>

// What the page cache holds of a store's spill directories. All throw on failure.
namespace spillway::bench {

// Returns once all that was written to their file systems is on the device.
void sync_file_systems(const std::vector<std::string>& directories);
// Makes the next reads of their files go to the device.
void drop_cached_files(const std::vector<std::string>& directories);
// The same, quickly, for files that have only been read since.
void drop_clean_pages(const std::vector<std::string>& directories);
// Reads their files into the page cache.
void cache_files(const std::vector<std::string>& directories);
// Of their files' pages, from 0 to 1.
double cached_share_of_files(const std::vector<std::string>& directories);

}  // namespace spillway::bench
