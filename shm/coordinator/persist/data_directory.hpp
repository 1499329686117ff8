#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shm/coordinator/config.hpp"
#include "shm/coordinator/persist/catalog/catalog.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

// The directory that --persist names: the catalog, and the first of the spill directories. It is
// locked for as long as this object lives.
class DataDirectory {
 public:
  // While this file is in a directory, that is no store.
  static constexpr const char* kUnfinishedBackup = "backup.unfinished";
  static constexpr const char* kFence = "fence";

  // For a new segment. Creates the directory if it is missing, and changes no file of a store.
  // Fails with kAlreadyExists if it is in use, and kInvalidArgument if it holds other files. A
  // store that we cannot change is opened as by the next.
  static Result<std::unique_ptr<DataDirectory>> open(const StoreConfig& config);
  // Changes nothing, and shares its lock with others that only read. `parents` are where its other
  // directories may have moved to.
  static Result<std::unique_ptr<DataDirectory>> open_read_only(
      const std::string& path, const std::vector<std::string>& parents);
  // For a segment whose coordinator is dead.
  static Result<std::unique_ptr<DataDirectory>> adopt(const segment::Segment& segment,
                                                      const StoreConfig& config);
  // Deletes the files of the stopped store with this id. Others' files stay, with their directory.
  static Status erase(const std::string& path, const std::string& store_id);

  // Records that this segment has it, and so outdates any other. A read-only one records nothing.
  Status take_for(const segment::Segment& segment);

  bool read_only() const { return read_only_; }
  // This one first.
  std::vector<std::string> directories() const;
  std::uint32_t sub_directories() const { return manifest_.sub_directories; }
  // Locked since before the catalog was read. The spill layer shares that lock.
  int fence() const { return fence_.get(); }
  iouring::Catalog& catalog() { return catalog_; }
  // As it was opened. The catalog entries point into this object until forget_contents().
  std::vector<iouring::CatalogEntry> catalog_entries() const {
    return contents_->catalog_entries();
  }
  // Empty if there was none.
  std::string damage() const;
  void forget_contents() { contents_.reset(); }

  DataDirectory(std::string path, os::Descriptor directory, const iouring::Catalog::Sync& sync,
                bool read_only);

 private:
  static Result<std::unique_ptr<DataDirectory>> lock(const std::string& path,
                                                     const iouring::Catalog::Sync& sync,
                                                     Timeout fence_timeout, bool read_only = false);
  static Result<std::unique_ptr<DataDirectory>> adopt_read_only(const segment::Segment& segment);
  Status lock_fence(Timeout wait_limit);
  Status claim_directories(const segment::Segment& segment) const;
  Status require_vacant() const;
  Status require_no_kept_segment() const;

  const std::string path_;
  const os::Descriptor directory_;
  os::Descriptor fence_;
  const iouring::Catalog::Sync sync_;
  const bool read_only_;
  iouring::Catalog catalog_;
  std::unique_ptr<iouring::Catalog::Contents> contents_;
  iouring::Manifest manifest_;
};

// Absolute, with links followed.
std::string resolved_path(const std::string& path);

}  // namespace spillway::coordinator
