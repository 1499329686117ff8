#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shm/coordinator/persist/catalog/catalog.hpp"

namespace spillway::tools {

// The directory that a backup goes to. From claim() until finish() succeeds it is marked as no
// store, and the destructor puts it back as it was.
class Destination {
 public:
  Destination(const std::string& path, iouring::Catalog::Sync sync);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  // It must be new or empty, and outside the `original` directories, whose access it will get.
  Status claim(const std::vector<std::string>& original);
  Status require_room(std::uint64_t bytes) const;
  // Once the spill files are synced. The catalog entries of a shard must be adjacent. Durable on
  // return.
  Status finish(std::span<const iouring::CatalogEntry> catalog_entries,
                std::uint32_t sub_directories);

  const std::string& path() const { return path_; }
  std::optional<gid_t> shared_with() const { return shared_with_; }

 private:
  Status require_outside(const std::vector<std::string>& original) const;
  Status require_empty() const;
  Status write_catalog(std::span<const iouring::CatalogEntry> catalog_entries,
                       std::uint32_t sub_directories);
  Status sync_contents() const;
  Status failed(const std::string& path) const;

  const std::string path_;
  const iouring::Catalog::Sync sync_;
  os::Descriptor directory_;
  struct stat original_{};
  std::optional<gid_t> shared_with_;
  bool made_ = false;
  bool unfinished_ = false;
};

}  // namespace spillway::tools
