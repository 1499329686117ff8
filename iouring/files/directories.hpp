#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "iouring/format/file_names.hpp"
#include "iouring/read/frames.hpp"
#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"

namespace spillway::iouring {

inline constexpr const char* kFullVolumeRemedy =
    "free space there, remove blocks or add a --spill-dir";

// The id of a file that is yet to take another's place. No location names it, so one that a kill
// leaves behind goes as any unwanted file does.
inline constexpr std::uint32_t kUnfinishedFile = UINT32_MAX;

// Finds, makes and removes spill files by id, following no symbolic link. Thread-safe.
//
// A directory that could not be opened is *away*, as when its volume is not mounted. The files that
// may be in it fail with kIo, since they may yet return.
class Directories {
 public:
  using Root = std::shared_ptr<const os::Descriptor>;

  static Result<Directories> open(const std::vector<std::string>& paths,
                                  std::uint32_t sub_directories, std::optional<gid_t> share_with);

  // These ask no file system.
  std::size_t count() const { return paths_.size(); }
  const std::string& root_path(std::size_t directory) const { return paths_[directory]; }
  Root root(std::size_t directory) const;
  // Fails, with the reason and the remedy, if that directory is away.
  Status require_present(std::size_t directory) const;
  bool any_away() const;
  HashedPlace place_of(std::uint32_t file) const;
  std::size_t directory_of(std::uint32_t file) const;
  std::string path_of(std::uint32_t file) const;
  Status missing(std::uint32_t file) const;
  // For a wanted file that scan() did not find while a directory was away.
  void note_unseen(std::uint32_t file);

  // Neither away nor deleted.
  bool is_intact(std::size_t directory) const;
  // Opens whatever directory of this user's has that path now.
  Status reopen(std::size_t directory);
  void reopen_those_away();

  // Leaves the reason for a failure in errno.
  os::Descriptor open_sub_directory(const HashedPlace& place) const;
  // One that exists is opened without a change to its volume, and read-only if that is.
  Result<os::Descriptor> open_fence(std::size_t directory) const;
  Result<os::Descriptor> create_file(std::uint32_t file, int flags) const;
  // These fail with kCorrupt if it is missing or no regular file.
  Result<os::Descriptor> open_file(std::uint32_t file, int flags) const;
  Result<SpillFile> open_for_reading(std::uint32_t file, bool direct) const;
  Result<std::uint64_t> size_of(std::uint32_t file) const;
  // Puts a new file in its place, unless `fill` fails, which is given the new one's descriptor.
  Status replace_file(std::uint32_t file, const std::function<Status(int)>& fill) const;
  // Succeeds if it is missing.
  Status remove_file(std::uint32_t file) const;

  // The first directory has an empty file to which space is allocated, so that packs can be emptied
  // on a volume that others have filled. It takes what it can get, and goes at 0.
  std::uint64_t reserve_size() const;
  void resize_reserve(std::uint64_t bytes) const;

  struct Found {
    std::uint32_t file;
    std::uint64_t size;
    std::uint64_t allocated;
  };
  // Lists the spill files, and notes those that are not where their names hash to, as after a
  // change of the directories.
  std::vector<Found> scan();

 private:
  struct Shared {
    std::mutex mutex;  // Never held across a system call.
    std::vector<Root> roots;
    std::vector<int> errors;
    std::unordered_map<std::uint32_t, HashedPlace> displaced;
    std::unordered_set<std::uint32_t> unseen;
  };

  HashedPlace data_directory_of(std::uint32_t file) const;
  Status failed_to_find(std::uint32_t file, int error) const;
  // These leave the reason for a failure in errno.
  os::Descriptor make_sub_directory(const HashedPlace& place) const;
  bool set_access(int fd, mode_t owner_mode) const;

  std::vector<std::string> paths_;
  std::uint32_t sub_directories_ = 0;
  std::optional<gid_t> share_with_;
  std::unique_ptr<Shared> shared_ = std::make_unique<Shared>();
};

}  // namespace spillway::iouring
