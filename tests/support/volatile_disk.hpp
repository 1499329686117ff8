#pragma once

#include <cstdint>
#include <filesystem>
#include <random>

namespace spillway::testing {

// Remembers what has been synced in a tree of real files, and so what a power cut may leave of it.
// It remembers in files, so it lasts through kills. Calls must not overlap.
class VolatileDisk {
 public:
  // The tree is `directory`/volume, and starts out empty.
  explicit VolatileDisk(std::filesystem::path directory);

  std::filesystem::path volume() const { return directory_ / "volume"; }
  // For SpillOptions::sync.
  int sync(int fd) const;

  // Makes a new tree. Each sector, size and directory entry in it is as it was last synced or as it
  // is now.
  void image(const std::filesystem::path& target, std::uint64_t seed) const;
  // Puts such a tree in the volume's place. Nothing may be using it.
  void cut_power(std::uint64_t seed) const;

 private:
  void sync_tree(const std::filesystem::path& path) const;
  void image_directory(const std::filesystem::path& source, const std::filesystem::path& target,
                       std::mt19937_64& random) const;
  std::filesystem::path memory(const char* kind, std::uint64_t inode) const;

  std::filesystem::path directory_;
};

}  // namespace spillway::testing
