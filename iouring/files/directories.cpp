#include "iouring/files/directories.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr const char* kReserveFile = "reserve";
constexpr int kNoLinks = O_NOFOLLOW | O_CLOEXEC;
constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | kNoLinks;

std::vector<std::string> list_names(int directory) {
  std::vector<std::string> names;
  os::Descriptor fd(openat(directory, ".", kDirectoryFlags));
  DIR* stream = fd ? fdopendir(fd.get()) : nullptr;
  if (stream == nullptr) return names;
  fd.release();  // closedir() closes it.
  while (const dirent* entry = readdir(stream)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(stream);
  return names;
}

struct Sighting {
  Directories::Found found;
  HashedPlace place;
};

std::vector<Sighting> list_spill_files(int root, std::size_t directory) {
  std::vector<Sighting> sightings;
  for (const std::string& sub_directory : list_names(root)) {
    if (!is_sub_directory_name(sub_directory)) continue;
    const os::Descriptor parent(openat(root, sub_directory.c_str(), kDirectoryFlags));
    for (const std::string& name : list_names(parent.get())) {
      const std::uint32_t file = file_id(name);
      struct stat entry{};
      if (file == 0 || fstatat(parent.get(), name.c_str(), &entry, AT_SYMLINK_NOFOLLOW) != 0)
        continue;
      sightings.push_back({{file, static_cast<std::uint64_t>(entry.st_size),
                            static_cast<std::uint64_t>(entry.st_blocks) * S_BLKSIZE},
                           {directory, sub_directory}});
    }
  }
  return sightings;
}

}  // namespace

Result<Directories> Directories::open(const std::vector<std::string>& paths,
                                      std::uint32_t sub_directories,
                                      std::optional<gid_t> share_with) {
  if (paths.empty() || sub_directories == 0) {
    return Status(Code::kInvalidArgument,
                  "spilling needs at least one directory and one sub-directory; give --spill-dir");
  }
  Directories directories;
  directories.sub_directories_ = sub_directories;
  directories.share_with_ = share_with;
  directories.paths_ = paths;
  for (const std::string& path : paths) {
    os::Descriptor fd(::open(path.c_str(), kDirectoryFlags));
    directories.shared_->errors.push_back(fd ? 0 : errno);
    directories.shared_->roots.push_back(std::make_shared<os::Descriptor>(std::move(fd)));
  }
  return directories;
}

Directories::Root Directories::root(std::size_t directory) const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->roots[directory];
}

Status Directories::require_present(std::size_t directory) const {
  const std::lock_guard lock(shared_->mutex);
  const int error = shared_->errors[directory];
  return error == 0 ? Status() : directory_away(root_path(directory), error);
}

bool Directories::any_away() const {
  const std::lock_guard lock(shared_->mutex);
  return std::ranges::any_of(shared_->errors, [](int error) { return error != 0; });
}

void Directories::note_unseen(std::uint32_t file) {
  const std::lock_guard lock(shared_->mutex);
  shared_->unseen.insert(file);
}

bool Directories::is_intact(std::size_t directory) const {
  struct stat found{};
  return fstat(root(directory)->get(), &found) == 0 && found.st_nlink > 0;
}

Status Directories::reopen(std::size_t directory) {
  Root fresh = std::make_shared<os::Descriptor>(::open(paths_[directory].c_str(), kDirectoryFlags));
  struct stat found{};
  if (!*fresh || fstat(fresh->get(), &found) != 0 || found.st_uid != geteuid()) {
    const int error = *fresh ? EPERM : errno;
    return os::io_error(error, "cannot open spill directory " + paths_[directory]);
  }
  const std::vector<Sighting> sightings = list_spill_files(fresh->get(), directory);
  const std::lock_guard lock(shared_->mutex);
  for (const auto& [file, place] : sightings) {
    if (shared_->unseen.erase(file.file) != 0) shared_->displaced[file.file] = place;
  }
  shared_->errors[directory] = 0;
  shared_->roots[directory].swap(fresh);  // So the old one is closed once we have unlocked.
  return {};
}

void Directories::reopen_those_away() {
  for (std::size_t directory = 0; directory < count(); ++directory) {
    if (!require_present(directory)) (void)reopen(directory);
  }
}

HashedPlace Directories::data_directory_of(std::uint32_t file) const {
  return hash_file_name(file_name(file), count(), sub_directories_);
}

HashedPlace Directories::place_of(std::uint32_t file) const {
  const std::lock_guard lock(shared_->mutex);
  const auto found = shared_->displaced.find(file);
  return found == shared_->displaced.end() ? data_directory_of(file) : found->second;
}

std::size_t Directories::directory_of(std::uint32_t file) const { return place_of(file).directory; }

std::string Directories::path_of(std::uint32_t file) const {
  const HashedPlace place = place_of(file);
  return root_path(place.directory) + "/" + place.sub_directory + "/" + file_name(file);
}

bool Directories::set_access(int fd, mode_t owner_mode) const {
  struct stat now{};
  if (fstat(fd, &now) != 0) return false;
  if (share_with_ && now.st_gid != *share_with_ && fchown(fd, -1, *share_with_) != 0) return false;
  const mode_t mode = share_with_ ? owner_mode | owner_mode >> 3 : owner_mode;
  return (now.st_mode & ACCESSPERMS) == mode || fchmod(fd, mode) == 0;
}

os::Descriptor Directories::open_sub_directory(const HashedPlace& place) const {
  const Root parent = root(place.directory);
  errno = ENOENT;
  if (!*parent) return {};
  return os::Descriptor(openat(parent->get(), place.sub_directory.c_str(), kDirectoryFlags));
}

os::Descriptor Directories::make_sub_directory(const HashedPlace& place) const {
  if (const Root parent = root(place.directory); *parent) {
    const char* name = place.sub_directory.c_str();
    if (mkdirat(parent->get(), name, S_IRWXU) == 0) {
      // The umask may have taken even our own right to open it.
      fchmodat(parent->get(), name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    } else if (errno != EEXIST) {
      return {};
    }
  }
  os::Descriptor fd = open_sub_directory(place);
  // Also for one that exists: its maker may have been killed before this step.
  if (fd && !set_access(fd.get(), S_IRWXU)) return {};
  return fd;
}

Result<os::Descriptor> Directories::open_fence(std::size_t directory) const {
  if (Status present = require_present(directory); !present) return present;
  const Root parent = root(directory);
  const auto open_with = [&](int flags) {
    return os::Descriptor(openat(parent->get(), "fence", flags | kNoLinks, S_IRUSR | S_IWUSR));
  };
  os::Descriptor fd = open_with(O_RDWR);
  if (!fd && errno == EROFS) {
    if (os::Descriptor read_only = open_with(O_RDONLY)) return read_only;
  }
  if (!fd) fd = open_with(O_RDWR | O_CREAT);
  if (fd && set_access(fd.get(), S_IRUSR | S_IWUSR)) return fd;
  const int error = errno;
  return os::io_error(error, "cannot create a file in spill directory " + root_path(directory),
                      kFullVolumeRemedy);
}

Result<os::Descriptor> Directories::create_file(std::uint32_t file, int flags) const {
  const std::string path = path_of(file);
  const std::string name = file_name(file);
  const os::Descriptor parent = make_sub_directory(place_of(file));
  if (!parent) {
    return os::io_error(errno, "cannot create the directory of " + path, kFullVolumeRemedy);
  }
  os::Descriptor fd(
      openat(parent.get(), name.c_str(), flags | O_CREAT | O_EXCL | kNoLinks, S_IRUSR | S_IWUSR));
  if (fd && set_access(fd.get(), S_IRUSR | S_IWUSR)) return fd;
  const int error = errno;
  if (fd) unlinkat(parent.get(), name.c_str(), 0);
  return os::io_error(error, "cannot create spill file " + path, kFullVolumeRemedy);
}

Result<os::Descriptor> Directories::open_file(std::uint32_t file, int flags) const {
  const std::string name = file_name(file);
  const os::Descriptor parent = open_sub_directory(place_of(file));
  if (parent) {
    if (os::Descriptor fd = os::open_regular_file(parent.get(), name.c_str(), flags)) return fd;
  }
  return failed_to_find(file, errno);
}

Result<SpillFile> Directories::open_for_reading(std::uint32_t file, bool direct) const {
  Result<os::Descriptor> fd = open_file(file, O_RDONLY);
  if (!fd) return fd.status();
  return prepare_for_reading(std::move(*fd), path_of(file), direct);
}

Result<std::uint64_t> Directories::size_of(std::uint32_t file) const {
  const std::string name = file_name(file);
  const os::Descriptor parent = open_sub_directory(place_of(file));
  struct stat found{};
  if (!parent || fstatat(parent.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) != 0)
    return failed_to_find(file, errno);
  if (!S_ISREG(found.st_mode)) return missing(file);
  return static_cast<std::uint64_t>(found.st_size);
}

Status Directories::failed_to_find(std::uint32_t file, int error) const {
  if (error != ENOENT && error != ENOTDIR && error != ELOOP)
    return os::io_error(error, "cannot open spill file " + path_of(file));
  const std::size_t data_directory = directory_of(file);
  std::unique_lock lock(shared_->mutex);
  const bool may_be_anywhere = shared_->unseen.contains(file);
  lock.unlock();
  for (std::size_t directory = 0; directory < count(); ++directory) {
    if (directory != data_directory && !may_be_anywhere) continue;
    if (Status present = require_present(directory); !present) return present;
  }
  return missing(file);
}

Status Directories::missing(std::uint32_t file) const { return missing_file(path_of(file)); }

Status Directories::replace_file(std::uint32_t file, const std::function<Status(int)>& fill) const {
  const auto failed = [&] {
    const int error = errno;
    return os::io_error(error, "cannot replace spill file " + path_of(file), kFullVolumeRemedy);
  };
  const std::string unfinished = file_name(kUnfinishedFile);
  const os::Descriptor parent = open_sub_directory(place_of(file));
  if (!parent) return failed();
  const os::Descriptor fd(openat(parent.get(), unfinished.c_str(),
                                 O_WRONLY | O_CREAT | O_EXCL | kNoLinks, S_IRUSR | S_IWUSR));
  Status outcome = fd && set_access(fd.get(), S_IRUSR | S_IWUSR) ? fill(fd.get()) : failed();
  if (outcome &&
      renameat(parent.get(), unfinished.c_str(), parent.get(), file_name(file).c_str()) != 0) {
    outcome = failed();
  }
  if (!outcome) unlinkat(parent.get(), unfinished.c_str(), 0);
  return outcome;
}

Status Directories::remove_file(std::uint32_t file) const {
  const Result<os::Descriptor> fd = open_file(file, O_WRONLY);
  const std::string name = file_name(file);
  const os::Descriptor parent = open_sub_directory(place_of(file));
  if (parent && unlinkat(parent.get(), name.c_str(), 0) == 0) {
    if (fd) os::empty_if_deleted(fd->get());
    return {};
  }
  const int error = errno;
  return error == ENOENT
             ? Status()
             : os::io_error(error, "cannot remove spill file " + path_of(file), kFullVolumeRemedy);
}

std::uint64_t Directories::reserve_size() const {
  struct stat found{};
  if (fstatat(root(0)->get(), kReserveFile, &found, AT_SYMLINK_NOFOLLOW) != 0) return 0;
  return static_cast<std::uint64_t>(found.st_blocks) * S_BLKSIZE;
}

void Directories::resize_reserve(std::uint64_t bytes) const {
  const Root parent = root(0);
  const int flags = O_WRONLY | O_NONBLOCK | kNoLinks | (bytes == 0 ? 0 : O_CREAT);
  const os::Descriptor fd(openat(parent->get(), kReserveFile, flags, S_IRUSR | S_IWUSR));
  // Unlike a removal, a cut frees the space at once.
  if (fd && bytes < reserve_size() && ftruncate(fd.get(), 0) != 0) return;
  if (bytes == 0) {
    unlinkat(parent->get(), kReserveFile, 0);
  } else if (fd && set_access(fd.get(), S_IRUSR | S_IWUSR)) {
    fallocate(fd.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes));
  }
}

std::vector<Directories::Found> Directories::scan() {
  std::map<std::uint32_t, Sighting> by_id;
  for (std::size_t directory = 0; directory < count(); ++directory) {
    for (const Sighting& seen : list_spill_files(root(directory)->get(), directory)) {
      // Of two with one name, the one in its own place counts, and the other is left alone.
      const std::uint32_t file = seen.found.file;
      if (!by_id.contains(file) || seen.place == data_directory_of(file)) by_id[file] = seen;
    }
  }
  std::vector<Found> found;
  const std::lock_guard lock(shared_->mutex);
  for (const auto& [file, seen] : by_id) {
    if (seen.place != data_directory_of(file)) shared_->displaced[file] = seen.place;
    found.push_back(seen.found);
  }
  return found;
}

}  // namespace spillway::iouring
