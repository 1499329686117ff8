#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"

namespace spillway::iouring {

inline constexpr const char* kFullVolumeRemedy =
    "free space there, remove blocks or add a --spill-dir";

struct HashedPlace {
  std::size_t directory = 0;
  std::string sub_directory;

  auto operator<=>(const HashedPlace&) const = default;
};

// Spark's rule for spreading file names over directories and their sub-directories.
HashedPlace hash_file_name(std::string_view name, std::size_t directories,
                           std::uint32_t sub_directories);

// Finds, makes and removes spill files by id, following no symbolic link. Thread-safe.
class Directories {
 public:
  // A directory that cannot be opened fails each later use with the reason.
  static Result<Directories> open(const std::vector<std::string>& paths,
                                  std::uint32_t sub_directories, std::optional<gid_t> share_with);

  std::size_t count() const { return roots_.size(); }
  const std::string& root_path(std::size_t directory) const { return roots_[directory].path; }
  int root_fd(std::size_t directory) const { return roots_[directory].fd.get(); }
  HashedPlace place_of(std::uint32_t file) const;
  std::size_t directory_of(std::uint32_t file) const;
  std::string path_of(std::uint32_t file) const;

  // Leaves the reason for a failure in errno.
  os::Descriptor open_sub_directory(const HashedPlace& place) const;
  Result<os::Descriptor> open_fence(std::size_t directory) const;
  Result<os::Descriptor> create_file(std::uint32_t file, int flags) const;
  // Fails with kCorrupt if it is missing or no regular file.
  Result<os::Descriptor> open_file(std::uint32_t file, int flags) const;
  Status missing(std::uint32_t file) const;
  // Succeeds if it is missing.
  Status remove_file(std::uint32_t file) const;

  struct Found {
    std::uint32_t file;
    std::uint64_t size;
    std::uint64_t allocated;
  };
  // Lists the spill files, and notes those that are not where their names hash to, as after a
  // change of the directories. Call it before any other thread has this object.
  std::vector<Found> scan();

 private:
  struct Root {
    std::string path;
    os::Descriptor fd;
    int error;
  };

  // These leave the reason for a failure in errno.
  os::Descriptor make_sub_directory(const HashedPlace& place) const;
  bool set_access(int fd, mode_t owner_mode) const;

  void scan_sub_directory(const HashedPlace& place, std::map<std::uint32_t, Found>& found);

  std::vector<Root> roots_;
  std::unordered_map<std::uint32_t, HashedPlace> displaced_;
  std::uint32_t sub_directories_ = 0;
  std::optional<gid_t> share_with_;
};

}  // namespace spillway::iouring
