#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spillway/status.hpp"

// What spill files are called, and where their names put them.
namespace spillway::iouring {

struct HashedPlace {
  std::size_t directory = 0;
  std::string sub_directory;

  auto operator<=>(const HashedPlace&) const = default;
};

// Spark's rule for spreading file names over directories and their sub-directories.
HashedPlace hash_file_name(std::string_view name, std::size_t directories,
                           std::uint32_t sub_directories);

std::string file_name(std::uint32_t file);
// 0 for a name that is no spill file's.
std::uint32_t file_id(std::string_view name);
bool is_sub_directory_name(std::string_view name);

Status missing_file(const std::string& path);
Status directory_away(const std::string& path, int error);

}  // namespace spillway::iouring
