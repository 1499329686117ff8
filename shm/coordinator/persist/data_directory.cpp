#include "shm/coordinator/persist/data_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/persist/extra_directories.hpp"
#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"
#include "shm/segment/sync/deadline.hpp"
#include "shm/store/directory/name.hpp"

namespace spillway::coordinator {
namespace {

// A killed coordinator's lock can outlast the kill for a moment.
constexpr Timeout kLockTimeout = std::chrono::seconds(2);
constexpr Timeout kFenceTimeout = std::chrono::seconds(5);

Status lock_for(const std::string& path, int fd, bool shared, Timeout wait_limit) {
  if (os::lock_file(fd, shared ? LOCK_SH : LOCK_EX, segment::Clock::now() + wait_limit)) return {};
  const int error = errno;
  if (error != EWOULDBLOCK) return os::io_error(error, "cannot lock " + store::quote_name(path));
  return {Code::kAlreadyExists,
          store::quote_name(path) +
              " is in use by another store, here or on a host that shares it; `spillway stop` "
              "that, or choose another directory"};
}

// Every coordinator leaves this file, so an empty mount point lacks it.
bool has_served(const std::string& path) {
  return ::access((path + "/" + DataDirectory::kFence).c_str(), F_OK) == 0;
}

// By name alone.
struct Inventory {
  bool has_catalog = false;
  std::string other;  // Any file but the catalog's and the fence.
};

Result<Inventory> take_inventory(const std::string& path) {
  std::error_code error;
  Inventory found;
  for (std::filesystem::directory_iterator child(path, error), end; !error && child != end;
       child.increment(error)) {
    const std::string name = child->path().filename();
    found.has_catalog = found.has_catalog || iouring::Catalog::is_copy(name);
    if (!iouring::Catalog::is_own_file(name) && name != "lost+found" &&
        name != DataDirectory::kFence)
      found.other = name;
  }
  if (error) return os::system_error(error.value(), "cannot list " + store::quote_name(path));
  return found;
}

// Before the fence is made, which must not be left among someone's files.
Status require_store_or_nothing(const std::string& path) {
  if (::access((path + "/" + DataDirectory::kUnfinishedBackup).c_str(), F_OK) == 0) {
    return {Code::kInvalidArgument,
            store::quote_name(path) +
                " is a backup that has not finished; wait for it or, if it was killed, delete the "
                "directory and back up again"};
  }
  const Result<Inventory> found = take_inventory(path);
  if (!found || found->has_catalog || found->other.empty() || has_served(path))
    return found.status();
  return {Code::kInvalidArgument,
          fmt::format("{} holds no store but other files, such as {}; give --persist a new or "
                      "empty directory",
                      store::quote_name(path), store::quote_name(found->other))};
}

Status unreadable_catalog(const std::string& path) {
  return {Code::kCorrupt, fmt::format("neither copy of the catalog in {} can be read; restore "
                                      "catalog.0 or catalog.1, or choose another directory",
                                      store::quote_name(path))};
}

}  // namespace

std::string resolved_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(absolute, error);
  if (error) return absolute;  // Using it will give the reason.
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

DataDirectory::DataDirectory(std::string path, os::Descriptor directory,
                             const iouring::Catalog::Sync& sync, bool read_only)
    : path_(std::move(path)),
      directory_(std::move(directory)),
      sync_(sync),
      read_only_(read_only),
      catalog_(directory_.get(), path_, sync) {}

Result<std::unique_ptr<DataDirectory>> DataDirectory::lock(const std::string& path,
                                                           const iouring::Catalog::Sync& sync,
                                                           Timeout fence_timeout, bool read_only) {
  os::Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status{};
  if (!directory || ::fstat(directory.get(), &status) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot open " + store::quote_name(path));
  }
  if (!read_only && status.st_uid != ::geteuid() && ::geteuid() != 0) {
    return Status(Code::kPermissionDenied,
                  fmt::format("{} belongs to uid {}; give --persist a directory of your own",
                              store::quote_name(path), status.st_uid));
  }
  if (Status locked = lock_for(path, directory.get(), read_only, kLockTimeout); !locked)
    return locked;
  if (Status ours = require_store_or_nothing(path); !ours) return ours;
  auto data_directory =
      std::make_unique<DataDirectory>(path, std::move(directory), sync, read_only);
  if (Status locked = data_directory->lock_fence(fence_timeout); !locked) return locked;
  auto contents = data_directory->catalog_.read();
  if (!contents) return contents.status();
  data_directory->contents_ = std::move(*contents);
  data_directory->manifest_ =
      data_directory->contents_->replay.manifest.value_or(iouring::Manifest());
  return data_directory;
}

// On NFS a directory's lock keeps out only this host, and a file's keeps out all.
Status DataDirectory::lock_fence(Timeout wait_limit) {
  const auto open_with = [&](int flags) {
    return os::Descriptor(::openat(directory_.get(), kFence, flags | O_NOFOLLOW | O_CLOEXEC, 0600));
  };
  if (read_only_) {
    fence_ = open_with(O_RDONLY);
    return fence_ ? lock_for(path_, fence_.get(), true, wait_limit) : Status();
  }
  fence_ = open_with(O_RDWR);  // Even to ask for its creation would wait for a frozen volume.
  if (!fence_) fence_ = open_with(errno == EROFS ? O_RDONLY : O_RDWR | O_CREAT);
  if (fence_) return lock_for(path_, fence_.get(), false, wait_limit);
  const int error = errno;
  return os::system_error(error, "cannot keep a store in " + store::quote_name(path_),
                          "give a directory that you may write to, with free space");
}

// A fence alone is what a first start leaves if it fails.
Status DataDirectory::require_vacant() const {
  const Result<Inventory> found = take_inventory(path_);
  if (!found || (!found->has_catalog && found->other.empty())) return found.status();
  return unreadable_catalog(path_);
}

// Its workers may still be attached, and it may have puts that are not here yet.
Status DataDirectory::require_no_kept_segment() const {
  const auto name = segment::StoreName::parse(manifest_.store);
  const auto file = name ? segment::ShmFile::open(*name) : name.status();
  if (!file) return {};
  const auto preamble = read_preamble(*file);
  const std::vector<std::string> its = preamble->spill_directories();
  if (preamble->life != segment::Life::kServing || preamble->id() != manifest_.store_id ||
      its.empty() || its.front() != path_) {
    return {};
  }
  return {Code::kAlreadyExists,
          fmt::format("{} is in use by store {}, whose coordinator is not running; serve that "
                      "store, or `spillway stop` it first",
                      store::quote_name(path_), name->text())};
}

Result<std::unique_ptr<DataDirectory>> DataDirectory::open(const StoreConfig& config) {
  const std::string path = resolved_path(config.persist);
  if (iouring::Catalog::is_read_only(path))
    return open_read_only(path, config.lasting_directories());
  if (Status made = make_lasting_directory(path, config.spill.sync); !made) return made;
  auto locked = lock(path, config.spill.sync, kFenceTimeout);
  if (!locked) return locked;
  DataDirectory& data_directory = **locked;
  const bool fresh = !data_directory.contents_->replay.manifest;
  if (Status free =
          fresh ? data_directory.require_vacant() : data_directory.require_no_kept_segment();
      !free)
    return free;
  if (fresh) data_directory.manifest_.sub_directories = config.spill.sub_directories;
  auto extras = locate_extra_directories(path, data_directory.manifest_.other_directories,
                                         config.lasting_directories());
  if (!extras) return extras.status();
  data_directory.manifest_.other_directories = std::move(*extras);
  return locked;
}

Result<std::unique_ptr<DataDirectory>> DataDirectory::open_read_only(
    const std::string& path, const std::vector<std::string>& parents) {
  if (const auto found = take_inventory(path); found && !found->has_catalog && !has_served(path))
    return Status(Code::kNoStore, store::quote_name(path) + " holds no store");
  auto locked = lock(path, {}, kFenceTimeout, true);
  if (!locked) return locked;
  DataDirectory& data_directory = **locked;
  if (!data_directory.contents_->replay.manifest) return unreadable_catalog(path);
  if (Status free = data_directory.require_no_kept_segment(); !free) return free;
  if (Status complete = data_directory.catalog_.require_complete(*data_directory.contents_);
      !complete)
    return complete;
  std::vector<std::string>& recorded = data_directory.manifest_.other_directories;
  auto extras = locate_extra_directories(path, recorded, parents);
  if (!extras) return extras.status();
  extras->resize(recorded.size());  // Nothing would be written to a new one.
  recorded = std::move(*extras);
  return locked;
}

// The catalog does not name this segment, and nothing has kept writers out since its coordinator
// died.
Result<std::unique_ptr<DataDirectory>> DataDirectory::adopt_read_only(
    const segment::Segment& segment) {
  const std::string path = segment.preamble.spill_directories().front();
  auto locked = lock(path, {}, kFenceTimeout, true);
  if (!locked || (*locked)->contents_->replay.next_number == segment.control.saving.catalog_end)
    return locked;
  return Status(Code::kIo,
                fmt::format("store {} was opened read-only from {}, which has changed since or is "
                            "not mounted; `spillway stop` it, and serve again",
                            segment.file.name().text(), store::quote_name(path)));
}

Result<std::unique_ptr<DataDirectory>> DataDirectory::adopt(const segment::Segment& segment,
                                                            const StoreConfig& config) {
  if (segment.shape.read_only != 0) return adopt_read_only(segment);
  const std::vector<std::string> directories = segment.preamble.spill_directories();
  const std::string& path = directories.front();
  const auto refusal = [&](const char* reason) {
    return Status(Code::kIo,
                  fmt::format("store {} is kept in {}, which {}, or give up what was not flushed "
                              "with `spillway stop --erase`, which then leaves the disk alone",
                              segment.file.name().text(), store::quote_name(path), reason));
  };
  if (!has_served(path)) return refusal("is missing or empty; mount it or move it back");
  // The dead coordinator's disk I/O holds the fence until it has ended.
  auto locked = lock(path, config.spill.sync, kDefaultTimeout);
  if (!locked) return locked;
  DataDirectory& data_directory = **locked;
  // A catalog that is lost is made again from the segment.
  if (data_directory.contents_->replay.manifest &&
      data_directory.manifest_.store_id != segment.preamble.id())
    return refusal("another store has opened since; use that one");
  data_directory.manifest_.sub_directories = segment.shape.spill_sub_directories;
  data_directory.manifest_.other_directories.assign(directories.begin() + 1, directories.end());
  for (const std::string& extra : data_directory.manifest_.other_directories) {
    if (Status present = require_extra_directory(path, extra); !present) return present;
  }
  return locked;
}

Status DataDirectory::claim_directories(const segment::Segment& segment) const {
  for (const std::string& extra : manifest_.other_directories) {
    if (Status claimed = claim_extra_directory(path_, extra, sync_); !claimed) return claimed;
  }
  // For `spillway check`, which reads the spill files itself.
  if (const auto group = static_cast<gid_t>(segment.shape.shared_with);
      segment.shape.shared_with >= 0) {
    for (const std::string& directory : directories()) {
      if (::chown(directory.c_str(), static_cast<uid_t>(-1), group) != 0 ||
          ::chmod(directory.c_str(), 0750) != 0) {
        const int error = errno;
        return os::system_error(error, "cannot share " + store::quote_name(directory));
      }
    }
  }
  return {};
}

Status DataDirectory::take_for(const segment::Segment& segment) {
  if (read_only_) {
    segment.control.saving.catalog_end = contents_->replay.next_number;
    return {};
  }
  if (manifest_.store_id != segment.preamble.id()) {
    if (Status claimed = claim_directories(segment); !claimed) return claimed;
  }
  manifest_.store = segment.file.name().text();
  manifest_.store_id = segment.preamble.id();
  return catalog_.resume(*contents_, manifest_);
}

// The catalog goes first, so that an erasure cut short leaves nothing that opens with holes in it.
Status DataDirectory::erase(const std::string& path, const std::string& store_id) {
  if (::access(path.c_str(), F_OK) != 0) return {};
  // An empty mount point must not get a fence.
  if (const auto found = take_inventory(path); !found || !found->has_catalog) return found.status();
  const auto locked = lock(path, iouring::sync_to_device, kDefaultTimeout);
  if (!locked) return locked.code() == Code::kAlreadyExists ? Status() : locked.status();
  DataDirectory& data_directory = **locked;
  if (data_directory.manifest_.store_id != store_id) return {};
  Status removed = data_directory.catalog_.remove();
  for (const std::string& extra : data_directory.manifest_.other_directories) {
    if (removed) removed = remove_extra_directory(path, extra);
  }
  if (removed) removed = remove_spill_files(path);
  data_directory.fence_ = {};  // NFS keeps a deleted file under another name while it is open.
  ::rmdir(path.c_str());
  return removed;
}

std::vector<std::string> DataDirectory::directories() const {
  std::vector<std::string> all = manifest_.other_directories;
  all.insert(all.begin(), path_);
  return all;
}

std::string DataDirectory::damage() const {
  const iouring::Replay& found = contents_->replay;
  if (found.flawless()) return {};
  return fmt::format(
      "the catalog in {} was damaged, or cut short by a crash (unreadable pages: {}; sections in "
      "one "
      "copy only: {}; in neither: {}), and {}{}",
      store::quote_name(path_), found.unreadable_pages, found.sections_in_one_copy,
      found.sections_in_neither, read_only_ ? "is read as it is" : "has been mended",
      found.sections_in_neither == 0
          ? ""
          : "; the names in the lost sections are as they were before those were written");
}

}  // namespace spillway::coordinator
