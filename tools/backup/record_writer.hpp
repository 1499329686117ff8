#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "iouring/files/directories.hpp"
#include "shm/coordinator/persist/catalog/catalog.hpp"

namespace spillway::tools {

// Lays finished records into new spill files, one block after another.
class RecordWriter {
 public:
  // The packs are sized for a store of `total_bytes`.
  RecordWriter(iouring::Directories files, std::uint64_t total_bytes, iouring::Catalog::Sync sync);

  // Takes back what was written of a block that was not ended. One of several frames gets a file of
  // its own if `prefers_own_file`.
  Status begin_block(const iouring::CatalogEntry& block, bool prefers_own_file);
  // The next frame's, in two parts.
  Status add_record(std::span<const std::byte> start, std::span<const std::byte> rest);
  iouring::Location end_block();
  // The files' bytes are durable on return, but not their names.
  Status finish();

 private:
  struct File {
    std::uint32_t id = 0;  // 0 if none is open.
    os::Descriptor fd;
    std::uint64_t kept = 0;  // Where the last block that was ended ends.
    std::uint64_t pending_at = 0;
    std::vector<std::byte> pending;

    std::uint64_t end() const { return pending_at + pending.size(); }
  };

  Status create(File& file);
  Status write_pending(File& file);
  Status take_back_unended(File& file);
  Status close(File& file);
  Status failed(const File& file) const;

  iouring::Directories files_;
  const std::uint64_t pack_size_;
  const iouring::Catalog::Sync sync_;
  std::uint32_t last_id_ = 0;
  File pack_;
  File own_;
  File* current_ = &pack_;
  std::uint64_t block_offset_ = 0;
  std::uint64_t next_record_ = 0;
};

}  // namespace spillway::tools
