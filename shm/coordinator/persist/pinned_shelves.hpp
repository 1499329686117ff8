#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "shm/coordinator/disk_service.hpp"
#include "shm/coordinator/persist/shelf_notes.hpp"

namespace spillway::coordinator {

// An ordinary write waits for a block that is viewed, and is thrown away if its block is replaced
// meanwhile, so a name that is replaced again and again would never be saved. Such a shelf is noted
// down as it is, and its blocks are kept in memory until they are written.
class PinnedShelves {
 public:
  struct Shelf {
    ShelfNotes notes;
    std::vector<RetiredCopy> frees;
    std::vector<store::Id> blocks;  // One for each listing, or kNil once that has its copy.
    std::uint64_t bytes = 0;
    Status outcome;  // After a failure the notes are of no use.
  };

  // Kept blocks cannot be evicted, so they take little of the pools.
  explicit PinnedShelves(std::uint64_t pool_bytes)
      : most_bytes_(std::min(pool_bytes / 16, 16 * kMiB)) {}

  bool empty() const { return shelves_.empty(); }
  bool has(std::uint32_t shelf) const { return !empty() && shelves_.contains(shelf); }
  bool has_room() const { return empty() || (bytes_ < most_bytes_ && shelves_.size() < kMost); }

  // Has those of its blocks written that lack a copy: as part of a round of repacking, while they
  // fit in `room`.
  Shelf& add(store::Locked& locked, DiskService& disk, std::uint32_t shelf,
             const std::vector<store::Id>& blocks, std::uint64_t room);
  // Returns the shelf if that was its last write. The caller then removes it.
  Shelf* note_written(std::uint32_t shelf, store::Id block, const iouring::WriteRequest& write);
  void remove(std::uint32_t shelf);

 private:
  static constexpr std::size_t kMost = 4096;

  const std::uint64_t most_bytes_;
  std::unordered_map<std::uint32_t, Shelf> shelves_;
  std::uint64_t bytes_ = 0;
};

}  // namespace spillway::coordinator
