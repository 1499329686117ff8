#pragma once

#include <cstdint>
#include <list>
#include <unordered_set>
#include <vector>

#include "shm/coordinator/persist/shelf_notes.hpp"

namespace spillway::coordinator {

// Shelves that the write queue leaves with a block unwritten: it does not take a pinned block, and
// throws away the write of one that is replaced meanwhile. A name that is replaced again and again
// would so never be saved. Nor can a shelf wait for that queue if its old copy keeps a pack that is
// being emptied. These are noted down as they are, and kept until they are written.
class Stragglers {
 public:
  struct Shelf {
    ShelfNotes notes;
    std::vector<RetiredCopy> frees;
    std::vector<store::Id> kept;
    std::vector<iouring::WriteRequest> writes;  // One for each that is kept.
    iouring::Tally tally;
    std::uint64_t bytes = 0;
  };

  // Kept blocks cannot be evicted, so they take little of the pools.
  explicit Stragglers(std::uint64_t pool_bytes)
      : most_bytes_(std::min(pool_bytes / 16, 16 * kMiB)) {}

  bool empty() const { return shelves_.empty(); }
  bool has(std::uint32_t shelf) const { return !empty() && numbers_.contains(shelf); }
  std::uint64_t bytes() const { return bytes_; }
  bool has_room() const { return empty() || (bytes_ < most_bytes_ && shelves_.size() < kMost); }

  Shelf& add(store::Locked& locked, std::uint32_t shelf, const std::vector<store::Id>& blocks);
  // Without the lock.
  void submit(iouring::SpillStore& disk);
  // Rises while any gets on.
  std::uint64_t frames_ended() const;

  // The oldest, if its writes have ended.
  Shelf* ended();
  // Lets its blocks go and completes its notes. Copies that no block takes go to `unused`. Returns
  // the first failure, after which the notes are of no use.
  static Status settle(store::Locked& locked, Shelf& shelf, std::vector<RetiredCopy>& unused);
  void drop_oldest();

 private:
  static constexpr std::size_t kMost = 4096;

  const std::uint64_t most_bytes_;
  std::list<Shelf> shelves_;
  std::vector<Shelf*> unsubmitted_;
  std::unordered_set<std::uint32_t> numbers_;
  std::uint64_t bytes_ = 0;
};

}  // namespace spillway::coordinator
