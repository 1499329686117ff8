#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "shm/heap/growing/region.hpp"
#include "shm/heap/growing/slab.hpp"

namespace spillway::heap {

// A heap's regions, and the free space in them. Up to kLargestInChunk, a request is a best-fit run
// in a chunk; above that it is a region of its own. Used under the heap's mutex.
class FreeSpace {
 public:
  struct Request {
    std::uint64_t size;  // A multiple of the alignment.
    std::uint64_t alignment;

    bool is_run() const { return size <= kLargestInChunk; }
    Region::Shape shape() const;
  };

  explicit FreeSpace(std::uint64_t pool_size);

  // Null if it needs a new region of the request's shape.
  std::byte* take(const Request& request);
  std::byte* take_from_new(std::unique_ptr<Region> region, const Request& request);
  void put(std::byte* start, std::uint64_t size);

  // For a block that is a region of its own.
  const Region& region_at(std::byte* start) const { return *in_use_.at(start); }
  Result<std::byte*> extend(std::byte* start, std::vector<Page>& pages, const Region::Shape& shape);
  // For a block that was taken for `request`, and will be put back as a run or as a block in a
  // slab. It may get a new address.
  Result<std::byte*> keep_oversized(std::byte* start, const Request& request);

  // How much may lie unused, so that a program that frees and allocates by turns does not go to the
  // pool each time. It rises while use swings within a small range, and falls when use drops far.
  std::uint64_t slack() const { return slack_; }
  // The unused regions beyond that, or all. Destroy them after unlocking.
  Regions surplus(bool all);

  std::uint64_t held() const { return held_; }
  void hide() noexcept;

 private:
  void note_growth(std::uint64_t size);
  std::byte* take_run(const Request& request);
  std::byte* start_using(std::unique_ptr<Region> region, const Request& request);
  void add_run(std::byte* start, std::uint64_t size);
  void remove_run(std::byte* start, std::uint64_t size);

  std::map<std::byte*, std::unique_ptr<Region>> in_use_;
  std::map<std::byte*, std::uint64_t> oversized_;  // Their true sizes.
  Regions unused_;                                 // Oldest first.
  // Free runs. Chunks never touch, for their metadata lies between them.
  std::map<std::byte*, std::uint64_t> runs_by_start_;
  std::set<std::pair<std::uint64_t, std::byte*>> runs_by_size_;

  Relaxed<std::uint64_t> held_;
  std::uint64_t peak_ = 0;
  std::uint64_t unused_bytes_ = 0;
  std::uint64_t returned_since_growth_ = 0;
  std::uint64_t most_slack_;
  std::uint64_t least_slack_;
  std::uint64_t slack_;
};

}  // namespace spillway::heap
