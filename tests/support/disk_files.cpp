#include "tests/support/disk_files.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>

namespace spillway::testing {
namespace {

std::uint64_t allocated_to(const std::filesystem::path& file) {
  struct stat found{};
  if (::lstat(file.c_str(), &found) != 0) return 0;
  return static_cast<std::uint64_t>(found.st_blocks) * S_BLKSIZE;
}

}  // namespace

std::vector<std::filesystem::path> spill_files(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.path().filename().string().starts_with("spill_")) files.push_back(entry.path());
  }
  return files;
}

std::uint64_t disk_use(const std::filesystem::path& directory) {
  std::uint64_t bytes = 0;
  for (const auto& file : spill_files(directory)) bytes += allocated_to(file);
  return bytes;
}

std::uint64_t allocated_bytes(const std::filesystem::path& directory) {
  if (!std::filesystem::is_directory(directory)) return allocated_to(directory);
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory))
    bytes += allocated_to(entry.path());
  return bytes;
}

void overwrite(const std::filesystem::path& file, std::uint64_t offset, const std::string& bytes) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  ASSERT_TRUE(stream.seekp(static_cast<std::streamoff>(offset)) << bytes << std::flush) << file;
}

void flip_byte(const std::filesystem::path& file, std::uint64_t offset) {
  std::ifstream stream(file, std::ios::binary);
  const int byte = stream.seekg(static_cast<std::streamoff>(offset)).get();
  ASSERT_TRUE(stream.good()) << file << " at " << offset;
  overwrite(file, offset, std::string(1, static_cast<char>(~byte)));
}

}  // namespace spillway::testing
