#include "shm/coordinator/disk/spill_directories.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <filesystem>

#include "shm/coordinator/config.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/directory/name.hpp"

namespace spillway::coordinator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDirectoryPrefix = "blockmgr-";
constexpr const char* kOwnerFile = "owner";

bool is_own_directory(const std::string& path, uid_t user) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == user &&
         (status.st_mode & S_IRWXO) == 0;
}

Status unusable(int error, const std::string& directory) {
  return os::system_error(
      error,
      "cannot use spill directory " + store::quote_name(fs::path(directory).parent_path().string()),
      "give --spill-dir a directory that you may write to");
}

bool set_access(const std::string& directory, uid_t user, std::int64_t shared_with) {
  const bool shared = shared_with >= 0;
  const auto group = static_cast<gid_t>(shared_with);
  const mode_t mode = shared ? 0770 : 0700;
  struct stat now{};
  return ::lstat(directory.c_str(), &now) == 0 &&
         (!shared || now.st_gid == group || ::chown(directory.c_str(), user, group) == 0) &&
         ((now.st_mode & ALLPERMS) == mode || ::chmod(directory.c_str(), mode) == 0);
}

// It changes nothing that is right already, as its volume may be frozen or read-only.
Status prepare_directory(const std::string& directory, const segment::StoreName& store,
                         std::int64_t shared_with) {
  if (!is_own_directory(directory, store.user)) {
    std::error_code error;
    fs::create_directories(fs::path(directory).parent_path(), error);
    if (error) return unusable(error.value(), directory);
    if (::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) return unusable(errno, directory);
  }
  if (!is_own_directory(directory, store.user)) {
    return {Code::kPermissionDenied,
            fmt::format("refusing {}: it should be a private directory of uid {}; have "
                        "it removed, or choose another --spill-dir",
                        store::quote_name(directory), store.user)};
  }
  if (!set_access(directory, store.user, shared_with)) return unusable(errno, directory);
  const int failure = record_owner(directory, store);
  return failure == 0 ? Status() : unusable(failure, directory);
}

bool exists_at_all(const std::string& path) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

SpillOwner owner_of(const fs::path& path) {
  const bool ours =
      path.filename().string().starts_with(kDirectoryPrefix) && is_own_directory(path, ::geteuid());
  return ours ? find_owner(path) : SpillOwner();
}

std::vector<fs::path> children_of(const fs::path& parent) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator child(parent, error); !error && child != fs::directory_iterator();
       child.increment(error)) {
    children.push_back(child->path());
  }
  std::ranges::sort(children);
  return children;
}

// Spill files are sparse, so their sizes say little.
std::uint64_t disk_use_of(const fs::path& directory) {
  std::uint64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    struct stat status{};
    if (::lstat(entry->path().c_str(), &status) == 0)
      bytes += static_cast<std::uint64_t>(status.st_blocks) * 512;
  }
  return bytes;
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

std::string new_store_id() { return boost::uuids::to_string(boost::uuids::random_generator()()); }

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
    if (adopting && !exists_at_all(directory)) continue;
    Status prepared = prepare_directory(directory, store, shared_with);
    if (!prepared && (!adopting || !is_own_directory(directory, store.user))) return prepared;
  }
  return {};
}

std::function<Status(std::size_t)> spill_directory_restorer(
    const std::vector<std::string>& directories, const segment::StoreName& store,
    std::int64_t shared_with) {
  const auto holds = std::make_shared<std::vector<os::Descriptor>>(directories.size());
  return [=](std::size_t index) -> Status {
    const std::string& directory = directories[index];
    if (!fs::path(directory).filename().string().starts_with(kDirectoryPrefix)) {
      if (exists_at_all(directory)) return {};
      return {Code::kIo, fmt::format("{} holds this persistent store, and is gone; copy out the "
                                     "blocks that are still in memory, and serve anew",
                                     store::quote_name(directory))};
    }
    Status prepared = prepare_directory(directory, store, shared_with);
    if (prepared) (*holds)[index] = hold_directory(directory);
    return prepared;
  };
}

Status remove_spill_directories(const std::vector<std::string>& directories, const std::string& id,
                                uid_t user) {
  Status outcome;
  for (const std::string& directory : directories) {
    if (fs::path(directory).filename() != std::string(kDirectoryPrefix) + id ||
        !is_own_directory(directory, user))
      continue;
    if (const std::error_code error = remove_tree(directory)) {
      outcome = os::system_error(error.value(), "cannot remove " + store::quote_name(directory));
    }
  }
  return outcome;
}

std::vector<os::Descriptor> hold_spill_directories(const std::vector<std::string>& directories) {
  std::vector<os::Descriptor> holds(directories.size());
  std::ranges::transform(directories, holds.begin(), hold_directory);
  return holds;
}

void remove_orphans(const std::vector<std::string>& directories) {
  for (const std::string& own : directories) {
    for (const fs::path& path : children_of(fs::path(own).parent_path())) {
      if (path == own) continue;
      const SpillOwner::Fate fate = owner_of(path).fate;
      if (fate == SpillOwner::Fate::kGone && !remove_tree(path)) {
        spdlog::info("removed {}, whose store is gone", store::quote_name(path.string()));
      } else if (fate == SpillOwner::Fate::kUnseen) {
        spdlog::info("kept {}, whose store may be elsewhere; see `spillway stores`",
                     store::quote_name(path.string()));
      }
    }
  }
}

std::vector<Leftover> find_leftovers(const std::string& parent) {
  std::vector<Leftover> leftovers;
  for (const fs::path& path : children_of(parent)) {
    const SpillOwner owner = owner_of(path);
    if (owner.fate == SpillOwner::Fate::kGone || owner.fate == SpillOwner::Fate::kUnseen)
      leftovers.push_back({.directory = path, .owner = owner, .disk_bytes = disk_use_of(path)});
  }
  return leftovers;
}

Status remove_leftover(const std::string& directory) {
  std::error_code error;
  const fs::path path = fs::canonical(directory, error);
  const SpillOwner owner = error ? SpillOwner() : owner_of(path);
  if (owner.fate == SpillOwner::Fate::kNotAStore) {
    return {Code::kInvalidArgument,
            store::quote_name(directory) +
                " is not a spill directory of yours; give one that `spillway stores` lists"};
  }
  if (owner.fate == SpillOwner::Fate::kAlive) {
    return {Code::kAlreadyExists,
            fmt::format("{} is in use by store {}; `spillway stop` that where it runs",
                        store::quote_name(directory), store::quote_name(owner.store))};
  }
  error = remove_tree(path);
  return error ? os::system_error(error.value(), "cannot remove " + store::quote_name(directory))
               : Status();
}

}  // namespace spillway::coordinator
