#include "shm/coordinator/spill_directories.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "shm/coordinator/config.hpp"
#include "shm/coordinator/store_file.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/name.hpp"

namespace spillway::coordinator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDirectoryPrefix = "blockmgr-";
constexpr const char* kOwnerFile = "owner";
constexpr const char* kOwnerMagic = "spillway-store";

std::string boot_id() {
  std::string id = "unknown";
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

// Each tmpfs has a number of its own, which tells a container's /dev/shm from ours.
dev_t shm_device() {
  struct stat status{};
  ::stat(segment::kShmDirectory, &status);
  return status.st_dev;
}

bool is_own_directory(const std::string& path, uid_t user) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == user &&
         (status.st_mode & S_IRWXO) == 0;
}

bool is_planted(const std::string& path, uid_t user) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent)) && !is_own_directory(path, user);
}

Status unusable(int error, const std::string& directory) {
  return os::system_error(
      error,
      "cannot use spill directory " + store::quoted(fs::path(directory).parent_path().string()),
      "give --spill-dir a directory that you may write to");
}

Status write_owner_file(const std::string& directory, const segment::StoreName& store) {
  const std::string text =
      fmt::format("{} {} {} {}\n", kOwnerMagic, boot_id(), shm_device(), store.name);
  const os::Descriptor fd(::open((fs::path(directory) / kOwnerFile).c_str(),
                                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd) return errno == EEXIST ? Status() : unusable(errno, directory);
  return ::write(fd.get(), text.data(), text.size()) < 0 ? unusable(errno, directory) : Status();
}

Status prepare_directory(const std::string& directory, const segment::StoreName& store,
                         std::int64_t shared_with) {
  std::error_code error;
  fs::create_directories(fs::path(directory).parent_path(), error);
  if (error) return unusable(error.value(), directory);
  if (::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) return unusable(errno, directory);
  if (!is_own_directory(directory, store.user)) {
    return {Code::kPermissionDenied,
            fmt::format("refusing {}: it should be a private directory of uid {}; have "
                        "it removed, or choose another --spill-dir",
                        store::quoted(directory), store.user)};
  }
  const bool shared = shared_with >= 0;
  if ((shared && ::chown(directory.c_str(), store.user, static_cast<gid_t>(shared_with)) != 0) ||
      ::chmod(directory.c_str(), shared ? 0770 : 0700) != 0) {
    return unusable(errno, directory);
  }
  return write_owner_file(directory, store);
}

bool is_orphan(const fs::path& directory) {
  std::string magic;
  std::string boot;
  dev_t device = 0;
  std::string name;
  if (!(std::ifstream(directory / kOwnerFile) >> magic >> boot >> device >> name) ||
      magic != kOwnerMagic) {
    return false;  // Perhaps Spark's own.
  }
  if (boot != boot_id()) return boot != "unknown" && boot_id() != "unknown";
  if (device != shm_device()) return false;  // We cannot see whether that store exists.

  const auto file = segment::ShmFile::open({::geteuid(), name});
  if (!file) return file.code() == Code::kNoStore;
  return directory.filename() != std::string(kDirectoryPrefix) + read_preamble(*file)->id();
}

// The owner file goes last, so that a removal cut short is finished at the next start.
std::error_code remove_tree(const fs::path& directory) {
  std::error_code error;
  for (fs::directory_iterator child(directory, error); !error && child != fs::directory_iterator();
       child.increment(error)) {
    std::error_code retried_below;
    if (child->path().filename() != kOwnerFile) fs::remove_all(child->path(), retried_below);
  }
  fs::remove_all(directory, error);
  return error;
}

}  // namespace

std::string new_store_id() {
  std::random_device random;
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:04x}{:08x}", random(), random() & 0xffffU,
                     random() & 0xfffU, 0x8000U | (random() & 0x3fffU), random() & 0xffffU,
                     random());
}

std::vector<std::string> name_spill_directories(const std::vector<std::string>& parents,
                                                const std::string& id) {
  std::vector<std::string> directories;
  for (const std::string& parent :
       parents.empty() ? std::vector<std::string>{kDefaultSpillDirectory} : parents) {
    std::error_code error;
    fs::path resolved = fs::weakly_canonical(fs::absolute(parent, error), error);
    if (error) resolved = fs::absolute(parent, error);  // Creating it will give the reason.
    const std::string directory = resolved / (std::string(kDirectoryPrefix) + id);
    if (std::ranges::count(directories, directory) == 0) directories.push_back(directory);
  }
  return directories;
}

Status prepare_spill_directories(const std::vector<std::string>& directories,
                                 const segment::StoreName& store, std::int64_t shared_with,
                                 bool adopting) {
  for (const std::string& directory : directories) {
    Status prepared = prepare_directory(directory, store, shared_with);
    if (!prepared && (!adopting || is_planted(directory, store.user))) return prepared;
  }
  return {};
}

Status remove_spill_directories(const std::vector<std::string>& directories, const std::string& id,
                                uid_t user) {
  Status outcome;
  for (const std::string& directory : directories) {
    if (fs::path(directory).filename() != std::string(kDirectoryPrefix) + id ||
        !is_own_directory(directory, user))
      continue;
    if (const std::error_code error = remove_tree(directory)) {
      outcome = os::system_error(error.value(), "cannot remove " + store::quoted(directory));
    }
  }
  return outcome;
}

void remove_orphans(const std::vector<std::string>& directories) {
  for (const std::string& own : directories) {
    std::error_code error;
    for (fs::directory_iterator sibling(fs::path(own).parent_path(), error);
         !error && sibling != fs::directory_iterator(); sibling.increment(error)) {
      const fs::path& path = sibling->path();
      if (path.filename().string().starts_with(kDirectoryPrefix) && path != own &&
          is_own_directory(path, ::geteuid()) && is_orphan(path) && !remove_tree(path)) {
        spdlog::info("removed {}, whose store is gone", store::quoted(path.string()));
      }
    }
  }
}

}  // namespace spillway::coordinator
