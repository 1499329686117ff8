#include "shm/coordinator/persist/pinned_shards.hpp"

#include <algorithm>

#include "shm/store/persist/shards.hpp"

namespace spillway::coordinator {

PinnedShards::Shard& PinnedShards::add(store::Locked& locked, DiskService& disk,
                                       std::uint32_t shard, const std::vector<store::Id>& blocks,
                                       bool frees_pack) {
  Shard& added = shards_[shard];
  added.notes.take(locked, shard, blocks);
  added.blocks.assign(blocks.size(), store::kNil);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const iouring::CatalogEntry& catalog_entry = added.notes.catalog_entries[index];
    if (catalog_entry.copy.file != 0) continue;
    added.blocks[index] = blocks[index];
    added.bytes += catalog_entry.size;
    store::begin_keeping(locked, blocks[index]);
    added.unhurried.push_back(&disk.write_kept(blocks[index]));
  }
  added.frees_pack = frees_pack;
  Load& load = loads_[frees_pack ? 1 : 0];
  load = {load.shards + 1, load.bytes + added.bytes};
  return added;
}

PinnedShards::Shard* PinnedShards::note_written(std::uint32_t shard, store::Id block,
                                                const iouring::WriteRequest& write) {
  Shard& pinned = shards_.at(shard);
  const auto found = std::ranges::find(pinned.blocks, block);
  *found = store::kNil;
  std::erase(pinned.unhurried, &write);
  pinned.notes.catalog_entries[found - pinned.blocks.begin()].copy = write.location;
  if (pinned.outcome) pinned.outcome = write.status;
  const auto is_written = [](store::Id id) { return id == store::kNil; };
  return std::ranges::all_of(pinned.blocks, is_written) ? &pinned : nullptr;
}

void PinnedShards::remove(std::uint32_t shard) {
  Load& load = loads_[at(shard).frees_pack ? 1 : 0];
  load = {load.shards - 1, load.bytes - at(shard).bytes};
  shards_.erase(shard);
}

}  // namespace spillway::coordinator
