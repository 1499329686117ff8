#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "shm/coordinator/disk/disk_service.hpp"
#include "shm/coordinator/persist/shard_snapshot.hpp"

namespace spillway::coordinator {

// An ordinary write waits for a block that is viewed, and is thrown away if its block is replaced
// meanwhile, so a name that is replaced again and again would never be saved. Such a shard is noted
// down as it is, and its blocks are kept in memory until they are written.
class PinnedShards {
 public:
  struct Shard {
    ShardSnapshot notes;
    std::vector<RetiredCopy> frees;
    std::vector<store::Id> blocks;  // One for each catalog entry, or kNil once that has its copy.
    std::vector<iouring::WriteRequest*> unhurried;
    std::uint64_t bytes = 0;
    bool frees_pack = false;
    Status outcome;  // After a failure the notes are of no use.
  };

  explicit PinnedShards(const segment::Segment& segment) : pools_(segment.control.pools) {}

  bool empty() const { return shards_.empty(); }
  bool has(std::uint32_t shard) const { return !empty() && shards_.contains(shard); }
  // Those that free a pack have room of their own, as the others may wait for that pack's space.
  bool has_room(bool frees_pack) const {
    const Load& load = loads_[frees_pack ? 1 : 0];
    // Kept blocks cannot be evicted, so they take little of the pools.
    const std::uint64_t most_bytes =
        std::min((pools_[0].ledger.unified + pools_[1].ledger.unified) / 16, 16 * kMiB);
    return load.shards == 0 || (load.bytes < most_bytes && load.shards < kMost);
  }
  Shard& at(std::uint32_t shard) { return shards_.at(shard); }
  const std::unordered_map<std::uint32_t, Shard>& all() const { return shards_; }

  // Has those of its blocks written that lack a copy.
  Shard& add(store::Locked& locked, DiskService& disk, std::uint32_t shard,
             const std::vector<store::Id>& blocks, bool frees_pack);
  // Returns the shard if that was its last write. The caller then removes it.
  Shard* note_written(std::uint32_t shard, store::Id block, const iouring::WriteRequest& write);
  void remove(std::uint32_t shard);

 private:
  static constexpr std::size_t kMost = 4096;

  struct Load {
    std::size_t shards = 0;
    std::uint64_t bytes = 0;
  };

  const std::array<segment::PoolControl, 2>& pools_;
  std::unordered_map<std::uint32_t, Shard> shards_;
  std::array<Load, 2> loads_;
};

}  // namespace spillway::coordinator
