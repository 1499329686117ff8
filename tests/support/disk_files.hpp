#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// A store's files as another program sees them. They may come and go meanwhile.
namespace spillway::testing {

std::vector<std::filesystem::path> spill_files(const std::filesystem::path& directory);
// What the volume has allocated to those files, and to all in the directory or to one file.
std::uint64_t disk_use(const std::filesystem::path& directory);
std::uint64_t allocated_bytes(const std::filesystem::path& directory);

void overwrite(const std::filesystem::path& file, std::uint64_t offset, const std::string& bytes);
void flip_byte(const std::filesystem::path& file, std::uint64_t offset);

}  // namespace spillway::testing
