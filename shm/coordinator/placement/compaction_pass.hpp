#pragma once

#include <cstdint>

#include "alloc/clear_ranges.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// A row that is charged and waits for an extent. With the row of a pool's top, it asks only for a
// hole, to be given back to the machine.
struct Request {
  store::Id id = store::kNil;
  Pool pool = Pool::kOnHeap;
  std::uint64_t size = 0;
  bool growing = false;  // It has an extent, whose bytes it keeps.

  bool is_for_a_hole() const { return id < segment::kFirstBlockRow; }
  bool operator==(const Request&) const = default;
};

enum class Effort : std::uint8_t {
  kCheap,     // Passes over blocks that would cost more to slide than has been gathered.
  kThorough,  // Gathers all the free space of the range.
  kEvicting,  // And evicts what stays in the way.
};

// Enlarges one hole within one clear range. The block next to it goes to a hole elsewhere, or else
// slides across, so that the hole travels and takes in those that it meets.
class CompactionPass {
 public:
  CompactionPass(const Request& request, const alloc::ClearRange& clear, Effort effort)
      : request_(request), clear_(clear), effort_(effort) {}

  enum class State : std::uint8_t {
    kGoing,  // It may have begun a move.
    kAwaitsDisk,
    kObstructed,  // By a view, an open writer or a stash.
    kExhausted,
    kOutdated,  // Its range can no longer be found.
  };
  State step(store::Locked& locked);
  Effort effort() const { return effort_; }
  store::Id obstacle() const { return obstacle_; }

 private:
  bool begin(store::Locked& locked);
  void steer(const store::Extents& extents, alloc::Range gap);
  alloc::Range range_around(alloc::Range gap) const;
  bool ends_at(const store::Locked& locked, store::ExtentId extent) const;
  State clear_away(store::Locked& locked, store::Id id, alloc::Range gap);

  Request request_;
  alloc::ClearRange clear_;
  Effort effort_;
  std::uint64_t wanted_ = 0;  // Of the hole; 0 until it has begun.
  bool in_place_ = false;     // The hole is to end up just above the growing draft.
  bool upward_ = true;
  int walls_met_ = 0;
  int reversals_left_ = 4;
  int passes_left_ = 256;
  store::Id obstacle_ = store::kNil;
};

// Whether a growing draft can have a hole brought to it in this range, and so need not move.
bool can_grow_within(const segment::Segment& segment, const Request& request, alloc::Range range);

}  // namespace spillway::coordinator
