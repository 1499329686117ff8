#include "iouring/read/finding.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "iouring/format/file_names.hpp"
#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr int kToLookInside = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

Result<os::Descriptor> open_root(const SpillDirectories& directories, std::size_t index) {
  const std::string& path = directories.paths[index];
  os::Descriptor root(::open(path.c_str(), kToLookInside));
  struct stat found{};
  if (!root || ::fstat(root.get(), &found) != 0) return directory_away(path, errno);
  if (index == 0 && directories.first_is &&
      *directories.first_is !=
          std::pair<std::uint64_t, std::uint64_t>(found.st_dev, found.st_ino)) {
    return directory_away(path, ENOENT);
  }
  return root;
}

std::string path_of(const SpillDirectories& directories, const HashedPlace& place,
                    const std::string& name) {
  return directories.paths[place.directory] + "/" + place.sub_directory + "/" + name;
}

Result<SpillFile> open_at(const SpillDirectories& directories, const HashedPlace& place,
                          const std::string& name, bool direct) {
  const Result<os::Descriptor> root = open_root(directories, place.directory);
  if (!root) return root.status();
  std::string path = path_of(directories, place, name);
  const os::Descriptor parent(::openat(root->get(), place.sub_directory.c_str(), kToLookInside));
  if (parent) {
    os::Descriptor fd = os::open_regular_file(parent.get(), name.c_str(), O_RDONLY);
    if (fd) return prepare_for_reading(std::move(fd), std::move(path), direct);
  }
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP) return missing_file(path);
  return os::io_error(error, "cannot open spill file " + path);
}

}  // namespace

Result<SpillFile> open_spill_file(const SpillDirectories& directories, std::uint32_t file,
                                  bool direct) {
  const std::string name = file_name(file);
  const HashedPlace data_directory =
      hash_file_name(name, directories.paths.size(), directories.sub_directories);
  Result<SpillFile> outcome = open_at(directories, data_directory, name, direct);
  // It lies elsewhere if the store has had other directories, or these in another order.
  for (std::size_t index = 0; !outcome && index < directories.paths.size(); ++index) {
    std::error_code error;
    if (const auto root = open_root(directories, index); !root) {
      if (outcome.code() == Code::kCorrupt) outcome = root.status();
      continue;
    }
    for (std::filesystem::directory_iterator entry(directories.paths[index], error), end;
         !error && entry != end; entry.increment(error)) {
      const HashedPlace place{index, entry->path().filename()};
      if (place == data_directory || !is_sub_directory_name(place.sub_directory)) continue;
      if (Result<SpillFile> found = open_at(directories, place, name, direct)) return found;
    }
    if (error && outcome.code() == Code::kCorrupt)
      outcome = directory_away(directories.paths[index], error.value());
  }
  return outcome;
}

}  // namespace spillway::iouring
