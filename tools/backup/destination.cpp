#include "tools/backup/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>

#include "iouring/files/directories.hpp"
#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/coordinator/persist/extra_directories.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/directory/name.hpp"

namespace spillway::tools {
namespace {

namespace fs = std::filesystem;
using coordinator::DataDirectory;

constexpr const char* kMountPointsOwn = "lost+found";

Status unfit(const std::string& path, const std::string& reason) {
  return {Code::kInvalidArgument,
          fmt::format("cannot back up to {}, which {}", store::quote_name(path), reason)};
}

std::string shard_records(std::span<const iouring::CatalogEntry> catalog_entries) {
  const auto shard_at = [&](std::size_t index) {
    return iouring::shard_of(store::Name(catalog_entries[index].name).hash);
  };
  std::string records;
  std::vector<iouring::CatalogEntry> in_shard;
  for (std::size_t index = 0; index < catalog_entries.size(); ++index) {
    in_shard.push_back(catalog_entries[index]);
    const std::uint32_t shard = shard_at(index);
    if (index + 1 < catalog_entries.size() && shard_at(index + 1) == shard) continue;
    iouring::append_record(shard, in_shard, records);
    in_shard.clear();
  }
  return records;
}

}  // namespace

Destination::Destination(const std::string& path, iouring::Catalog::Sync sync)
    : path_(coordinator::resolved_path(path)), sync_(std::move(sync)) {}

// The mark goes last, so that a kill in here leaves nothing that opens.
Destination::~Destination() {
  if (unfinished_ && iouring::Catalog(directory_.get(), path_, sync_).remove() &&
      coordinator::remove_spill_files(path_)) {
    ::unlinkat(directory_.get(), DataDirectory::kUnfinishedBackup, 0);
  }
  if (made_) ::rmdir(path_.c_str());
}

Status Destination::failed(const std::string& path) const {
  const int error = errno;
  return os::system_error(error, "cannot back up to " + store::quote_name(path),
                          "give a directory that you may write to, with free space");
}

Status Destination::require_outside(const std::vector<std::string>& original) const {
  for (fs::path within = path_; within.has_relative_path(); within = within.parent_path()) {
    for (const std::string& directory : original) {
      if (std::error_code absent; fs::equivalent(within, directory, absent))
        return unfit(
            path_, "is inside the store; give a directory outside " + store::quote_name(directory));
    }
  }
  return {};
}

Status Destination::require_empty() const {
  if (::faccessat(directory_.get(), DataDirectory::kUnfinishedBackup, F_OK, 0) == 0)
    return unfit(path_,
                 "is not empty: it holds an unfinished backup; if that was killed, delete it");
  std::error_code error;
  for (fs::directory_iterator child(path_, error), end; !error && child != end;
       child.increment(error)) {
    if (const std::string name = child->path().filename(); name != kMountPointsOwn) {
      return unfit(path_, fmt::format("is not empty: it holds {}; give a new or empty directory",
                                      store::quote_name(name)));
    }
  }
  return error ? os::system_error(error.value(), "cannot list " + store::quote_name(path_))
               : Status();
}

Status Destination::claim(const std::vector<std::string>& original) {
  if (Status outside = require_outside(original); !outside) return outside;
  if (::stat(original.front().c_str(), &original_) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot open " + store::quote_name(original.front()),
                            "back up from where the store's directories are mounted");
  }
  // Like the spill files, it is open to the group that the store was last shared with.
  struct stat fence{};
  if (::stat((original.front() + "/" + DataDirectory::kFence).c_str(), &fence) == 0 &&
      (fence.st_mode & S_IWGRP) != 0) {
    shared_with_ = fence.st_gid;
  }

  made_ = ::access(path_.c_str(), F_OK) != 0;
  if (Status made = coordinator::make_lasting_directory(path_, sync_); !made) return made;
  directory_ = os::Descriptor(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory_ && errno == ENOTDIR)
    return unfit(path_, "is no directory; give a new or empty one");
  struct stat found{};
  if (!directory_ || ::fstat(directory_.get(), &found) != 0) return failed(path_);
  const bool busy = ::flock(directory_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (busy) made_ = false;
  if (Status empty = require_empty(); !empty) return empty;
  if (busy) return unfit(path_, "is in use; give another directory");
  if (found.st_uid != ::geteuid() && ::geteuid() != 0) {
    return {
        Code::kPermissionDenied,
        fmt::format("cannot back up to {}, which belongs to uid {}; give a directory of your own",
                    store::quote_name(path_), found.st_uid)};
  }
  const os::Descriptor mark(::openat(directory_.get(), DataDirectory::kUnfinishedBackup,
                                     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  unfinished_ = static_cast<bool>(mark);
  return mark && sync_(directory_.get()) == 0 ? Status() : failed(path_);
}

// Filling the volume first would harm whatever else is on it, such as the store.
Status Destination::require_room(std::uint64_t bytes) const {
  struct statvfs volume{};
  if (::fstatvfs(directory_.get(), &volume) != 0 || volume.f_blocks == 0) return {};
  const std::uint64_t free = volume.f_bavail * volume.f_frsize;
  if (bytes <= free) return {};
  return {Code::kNoSpace,
          fmt::format("no room for the backup: it needs {}, and the volume of {} has {} free; free "
                      "space there, or back up to another volume",
                      format_size(bytes), store::quote_name(path_), format_size(free))};
}

Status Destination::write_catalog(std::span<const iouring::CatalogEntry> catalog_entries,
                                  std::uint32_t sub_directories) {
  const std::string records = shard_records(catalog_entries);
  iouring::Catalog::Contents contents;
  if (!iouring::split_records(records, contents.replay.shards))
    return {Code::kInvalidArgument,
            "the catalog cannot list a block, which is a bug; please report it"};
  return iouring::Catalog(directory_.get(), path_, sync_)
      .resume(contents, {.store = "backup",
                         .store_id = coordinator::new_store_id(),
                         .sub_directories = sub_directories,
                         .other_directories = {}});
}

// Syncs all that is in it. What root copies stays its owner's, or they could not open it.
Status Destination::sync_contents() const {
  const bool gives_away = ::geteuid() == 0 && original_.st_uid != 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename() == kMountPointsOwn) {
      entry.disable_recursion_pending();
      continue;
    }
    if (!gives_away && !entry->is_directory(error)) continue;
    const os::Descriptor fd(::open(entry->path().c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!fd) return failed(entry->path());
    const gid_t group = shared_with_.value_or(original_.st_gid);
    const bool given =
        !gives_away || (::fchown(fd.get(), original_.st_uid, group) == 0 && ::fsync(fd.get()) == 0);
    if (!given || sync_(fd.get()) != 0) return failed(entry->path());
  }
  return error ? os::system_error(error.value(), "cannot list " + store::quote_name(path_))
               : Status();
}

Status Destination::finish(std::span<const iouring::CatalogEntry> catalog_entries,
                           std::uint32_t sub_directories) {
  const auto files = iouring::Directories::open({path_}, sub_directories, shared_with_);
  const Result<os::Descriptor> fence = files ? files->open_fence(0) : files.status();
  if (!fence) return fence.status();
  if (Status written = write_catalog(catalog_entries, sub_directories); !written) return written;
  if (Status synced = sync_contents(); !synced) return synced;

  const int fd = directory_.get();
  mode_t mode = (original_.st_mode & ALLPERMS) | S_IRWXU;
  // Another group must not get the access of the original's.
  if (::fchown(fd, ::geteuid() == 0 ? original_.st_uid : ::geteuid(), original_.st_gid) != 0)
    mode &= ~static_cast<mode_t>(S_IRWXG);
  if (::fchmod(fd, mode) != 0 || sync_(fd) != 0 ||
      ::unlinkat(fd, DataDirectory::kUnfinishedBackup, 0) != 0 || sync_(fd) != 0) {
    return failed(path_);
  }
  made_ = unfinished_ = false;
  return {};
}

}  // namespace spillway::tools
