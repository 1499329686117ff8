#pragma once

#include <string>
#include <vector>

#include "shm/coordinator/persist/catalog/contents.hpp"
#include "shm/coordinator/persist/commit.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// A shard as it was at one moment. It can be used again, and must not move, as its catalog entries
// point into it.
struct ShardSnapshot {
  ShardSnapshot() = default;
  ShardSnapshot(const ShardSnapshot&) = delete;
  ShardSnapshot& operator=(const ShardSnapshot&) = delete;

  // A block with no disk copy gets an empty location.
  void take(const store::Locked& locked, std::uint32_t which, const std::vector<store::Id>& blocks);
  void add_to(Commit& commit) const;

  std::uint32_t shard = 0;
  std::vector<iouring::CatalogEntry> catalog_entries;
  std::string texts;
};

}  // namespace spillway::coordinator
