#include "iouring/files/directories.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <charconv>
#include <cstdio>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::string_view kFilePrefix = "spill_";
constexpr int kNoLinks = O_NOFOLLOW | O_CLOEXEC;
constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | kNoLinks;

std::string file_name(std::uint32_t file) {
  return std::string(kFilePrefix) + std::to_string(file);
}

// 0 for a name that is not ours.
std::uint32_t file_id(std::string_view name) {
  std::uint32_t file = 0;
  if (!name.starts_with(kFilePrefix)) return 0;
  std::from_chars(name.data() + kFilePrefix.size(), name.data() + name.size(), file);
  return name == file_name(file) ? file : 0;
}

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

}  // namespace

HashedPlace hash_file_name(std::string_view name, std::size_t directories,
                           std::uint32_t sub_directories) {
  std::uint32_t hash = 0;
  for (const char c : name) hash = 31 * hash + static_cast<unsigned char>(c);
  // The absolute value as a signed number; -2^31 has none and gives 0.
  constexpr std::uint32_t kSign = 1U << 31;
  if ((hash & kSign) != 0) hash = (0U - hash) & ~kSign;
  std::array<char, 9> digits{};
  std::snprintf(digits.data(), digits.size(), "%02x",
                static_cast<unsigned>(hash / directories % sub_directories));
  return {hash % directories, digits.data()};
}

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
  for (const std::string& path : paths) {
    os::Descriptor fd(::open(path.c_str(), kDirectoryFlags));
    const int error = fd ? 0 : errno;
    directories.roots_.push_back({path, std::move(fd), error});
  }
  return directories;
}

HashedPlace Directories::place_of(std::uint32_t file) const {
  const auto found = displaced_.find(file);
  if (found != displaced_.end()) return found->second;
  return hash_file_name(file_name(file), count(), sub_directories_);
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
  const Root& root = roots_[place.directory];
  errno = root.error;
  if (!root.fd) return {};
  return os::Descriptor(openat(root.fd.get(), place.sub_directory.c_str(), kDirectoryFlags));
}

os::Descriptor Directories::make_sub_directory(const HashedPlace& place) const {
  if (const int root = root_fd(place.directory); root >= 0) {
    const char* name = place.sub_directory.c_str();
    if (mkdirat(root, name, S_IRWXU) == 0) {
      // The umask may have taken even our own right to open it.
      fchmodat(root, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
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
  const Root& root = roots_[directory];
  if (!root.fd) return os::io_error(root.error, "cannot open spill directory " + root.path);
  os::Descriptor fd(openat(root.fd.get(), "fence", O_RDWR | O_CREAT | kNoLinks, S_IRUSR | S_IWUSR));
  if (fd && set_access(fd.get(), S_IRUSR | S_IWUSR)) return fd;
  return os::io_error(errno, "cannot create a file in spill directory " + root.path,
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
  struct stat found{};
  // Looking first keeps us from opening, and hanging on, a FIFO.
  if (parent && fstatat(parent.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0) {
    if (!S_ISREG(found.st_mode)) return missing(file);
    if (os::Descriptor fd(openat(parent.get(), name.c_str(), flags | kNoLinks)); fd) return fd;
  }
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP) return missing(file);
  return os::io_error(error, "cannot open spill file " + path_of(file));
}

Status Directories::missing(std::uint32_t file) const {
  return {Code::kCorrupt, "spill file " + path_of(file) +
                              " is missing; keep clean-up jobs away from the spill directory and "
                              "put the block again"};
}

Status Directories::remove_file(std::uint32_t file) const {
  const std::string name = file_name(file);
  const os::Descriptor parent = open_sub_directory(place_of(file));
  if (parent && unlinkat(parent.get(), name.c_str(), 0) == 0) return {};
  const int error = errno;
  return error == ENOENT
             ? Status()
             : os::io_error(error, "cannot remove spill file " + path_of(file), kFullVolumeRemedy);
}

std::vector<Directories::Found> Directories::scan() {
  std::map<std::uint32_t, Found> by_id;
  for (std::size_t directory = 0; directory < count(); ++directory) {
    for (const std::string& name : list_names(root_fd(directory))) {
      if (name.find_first_not_of("0123456789abcdef") == std::string::npos)
        scan_sub_directory({directory, name}, by_id);
    }
  }
  std::vector<Found> found;
  found.reserve(by_id.size());
  for (const auto& [id, file] : by_id) found.push_back(file);
  return found;
}

void Directories::scan_sub_directory(const HashedPlace& place,
                                     std::map<std::uint32_t, Found>& found) {
  const os::Descriptor parent = open_sub_directory(place);
  if (!parent) return;
  for (const std::string& name : list_names(parent.get())) {
    const std::uint32_t file = file_id(name);
    struct stat entry{};
    if (file == 0 || fstatat(parent.get(), name.c_str(), &entry, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    // Of two with one name, the one in its own place counts, and the other is left alone.
    if (place == hash_file_name(name, count(), sub_directories_)) {
      displaced_.erase(file);
    } else if (found.contains(file)) {
      continue;
    } else {
      displaced_[file] = place;
    }
    found[file] = {file, static_cast<std::uint64_t>(entry.st_size),
                   static_cast<std::uint64_t>(entry.st_blocks) * S_BLKSIZE};
  }
}

}  // namespace spillway::iouring
