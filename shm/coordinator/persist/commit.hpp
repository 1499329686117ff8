#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "iouring/format/location.hpp"
#include "spillway/status.hpp"

namespace spillway::coordinator {

// A copy that no block has any more, but that the catalog may still list.
struct RetiredCopy {
  std::uint32_t shard = 0;
  iouring::Location copy;
  std::uint64_t bytes = 0;  // Filled in by the saver.
};

// What a new coordinator has to reconcile between the segment and the catalog.
struct Inheritance {
  std::vector<RetiredCopy> retired;
  // Those that only the segment has, in the order of the files. They may never have been synced.
  std::vector<iouring::Location> unlisted;
  std::uint32_t last_file = 0;  // Later ones are the new coordinator's own.
};

struct Commit {
  std::string records;
  std::vector<std::uint32_t> shards;
  std::vector<std::uint32_t> files;  // That the records name.
  std::vector<RetiredCopy> frees;    // No record names them once these are durable.
  std::uint64_t written_bytes = 0;
  std::uint64_t blocks = 0;  // That are to last.
  bool ends_save = false;    // Then the catalog lists about as many.

  Status outcome;
  // Shards that were left as they were, so that the others could be committed, and why.
  std::unordered_set<std::uint32_t> withheld;
  Status withheld_for;
  std::vector<std::uint32_t> damaged_files;

  void withhold(std::uint32_t shard, const Status& reason) {
    withheld.insert(shard);
    if (withheld_for.ok()) withheld_for = reason;
  }
};

}  // namespace spillway::coordinator
