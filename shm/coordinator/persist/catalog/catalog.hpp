#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shm/coordinator/persist/catalog/sections.hpp"
#include "shm/os/descriptor.hpp"

namespace spillway::iouring {

// Says which records of a persistent store's spill files are its blocks. It is kept twice, as a
// lost record would otherwise bring back what it had removed. Every call waits for the disk.
class Catalog {
 public:
  using Sync = std::function<int(int fd)>;

  struct Contents {
    std::array<std::string, 2> copies;
    Replay replay;
    bool lacks_commits = false;  // It is cut short, out of date, or damaged in both copies.
    std::uint64_t committed =
        0;  // The number of the last section that is known to have been durable.

    // They point into this, and those of one shard are adjacent.
    std::vector<CatalogEntry> catalog_entries() const;
  };

  // The caller has locked `directory`, and keeps it open. `path` is for messages.
  Catalog(int directory, std::string path, Sync sync)
      : directory_(directory), path_(std::move(path)), sync_(std::move(sync)) {}

  static bool is_copy(std::string_view file_name);
  // Or a copy that is being written, or the note of the last commit.
  static bool is_own_file(std::string_view file_name);

  // Whether the directory has a catalog that this process may read, and cannot change.
  static bool is_read_only(const std::string& directory);

  // Changes nothing. With no files there is no manifest, and no flaw.
  Result<std::unique_ptr<Contents>> read() const;
  // Fails with kCorrupt if it lacks commits.
  Status require_complete(const Contents& contents) const;
  // Makes what was read durable, mends its flaws and records the manifest. Call it before append().
  // A catalog that lacks commits is refused with kCorrupt, except to the segment that made them.
  Status resume(const Contents& contents, const Manifest& manifest);
  // Durable on return. After a failure any of the records may count, and more can be appended.
  // Records that leave it no longer than it was need no free space.
  Status append(std::string_view records);
  // Leaves out the outdated records, if they are many for a store of so many blocks. One that is
  // not `up_to_date` may list far more, and so must also have grown since it was last compacted.
  Status compact_if_wasteful(std::uint64_t blocks, bool up_to_date = true);
  // Of a directory that is being erased.
  Status remove() const;

 private:
  Result<std::unique_ptr<Contents>> read_copies(bool past_the_cache) const;
  Status open_copies();
  bool is_intact(std::size_t copy) const;
  Status commit(const SectionWriter& sections, std::span<const ShardRecord> records);
  Status append_sections(const SectionWriter& sections);
  Status read_and_rewrite(std::span<const ShardRecord> records);
  Status rewrite(const Replay& replay);
  Status replace(std::size_t copy, const SectionWriter& sections);
  Status overwrite(std::size_t copy, const SectionWriter& sections);
  void begin_change(const SectionWriter& sections);
  void end_change();
  void count(std::span<const ShardRecord> records);
  Status failed(const char* verb, std::size_t copy) const;

  int directory_;
  std::string path_;
  Sync sync_;
  Manifest manifest_;
  std::array<os::Descriptor, 2> files_;
  std::array<std::uint64_t, 2> ends_{};
  std::uint64_t next_number_ = 1;
  std::uint64_t committed_ = 0;
  bool needs_rewrite_ = false;  // A change has failed, so only a rewrite can follow.
  std::uint64_t compacted_size_ = 0;
  std::uint64_t catalog_entries_ = 0;  // In the files, outdated or not.
  std::uint64_t entry_bytes_ = 0;
};

}  // namespace spillway::iouring
