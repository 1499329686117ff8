#pragma once

#include <cstdint>
#include <utility>

#include "shm/store/directory/directory.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "spillway/report.hpp"

// Counting gets: in all, for each group, and for each few seconds. A get adds to one counter, on a
// cache line of its own worker or stripe. None of this needs the lock.
namespace spillway::store {

using segment::Outcome;

// Whether a get brings a block from the disk into its pool.
enum class Promotes : std::uint8_t { kNo, kYes };

// Begins a period if the last one is over.
[[gnu::noinline]] void look_at_the_clock(const Segment& segment, std::uint64_t stamp);
// Before the block is stamped. See store/statistics/pool_needs.hpp. Returns a new stamp: with one
// from before the sample, the block would pass for cold on a list that was made meanwhile.
[[gnu::noinline]] std::uint64_t sample_memory_hit(const Segment& segment, Id id);

// Of the get that finds `count` in its counter. Multiples of the golden ratio spread evenly over a
// loop of any length. The address keeps counters out of step with each other.
inline bool is_sampled(const Segment& segment, Outcome outcome, const void* counter,
                       std::uint64_t count) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;
  const unsigned shift = segment.control.activity.sampling_shift[static_cast<std::size_t>(outcome)];
  return (count + reinterpret_cast<std::uintptr_t>(counter)) * kGoldenRatio <= UINT64_MAX >>
         shift % 64;
}

// Null for a block in no group, whose hits are counted in the worker's slot.
inline segment::GroupHits* group_hits_of(const Segment& segment, Id slot, const Found& block) {
  if (!block.state.has(BlockState::kGrouped)) return nullptr;
  const Id group = alloc::EvictionFlags::group(segment.eviction_flags[block.id]);
  return group > segment::kUngrouped && segment.reaches(Table::kGroups, group)
             ? &segment.group_hits[segment::GroupHits::index(group, slot)]
             : nullptr;
}

inline std::uint64_t stamp_for_a_get(const Segment& segment) {
  const std::uint64_t stamp = next_stamp(segment);
  if (stamp >= segment.control.activity.clock_due) [[unlikely]]
    look_at_the_clock(segment, stamp);
  return stamp;
}

// It may be asked before the block is pinned, so that the two wait for memory together.
inline std::atomic<std::uint64_t>& memory_hits_of(const Segment& segment, Id slot,
                                                  const Found& block) {
  segment::GroupHits* group = group_hits_of(segment, slot, block);
  return group != nullptr ? group->memory : segment.slots[slot].memory_hits;
}

// These count a get of a pinned block, and stamp it.
inline void count_memory_hit(const Segment& segment, std::atomic<std::uint64_t>& counter, Id id) {
  std::uint64_t stamp = stamp_for_a_get(segment);
  const std::uint64_t count = counter.fetch_add(1, std::memory_order_relaxed);
  if (is_sampled(segment, Outcome::kMemoryHit, &counter, count)) [[unlikely]]
    stamp = sample_memory_hit(segment, id);
  segment.stamps[id].store(stamp, std::memory_order_relaxed);
}
void count_disk_hit(const Segment& segment, Id slot, const Found& block, Promotes promotes);

void count_miss(const Segment& segment, Id slot, const Name& name);

// As count_memory_hit(), with one atomic addition for each run of blocks of one group.
class MemoryHits {
 public:
  MemoryHits(const Segment& segment, Id slot) : segment_(segment), slot_(slot) {}
  MemoryHits(const MemoryHits&) = delete;
  MemoryHits& operator=(const MemoryHits&) = delete;
  ~MemoryHits() { end_run(); }

  void count(const Found& block) {
    auto* counter = &memory_hits_of(segment_, slot_, block);
    if (counter != counter_) end_run();
    counter_ = counter;
    std::uint64_t stamp = stamp_for_a_get(segment_);
    const std::uint64_t count = counter->load(std::memory_order_relaxed) + run_++;
    if (is_sampled(segment_, Outcome::kMemoryHit, counter, count)) [[unlikely]]
      stamp = sample_memory_hit(segment_, block.id);
    segment_.stamps[block.id].store(stamp, std::memory_order_relaxed);
  }

 private:
  void end_run() {
    if (run_ != 0) counter_->fetch_add(std::exchange(run_, 0), std::memory_order_relaxed);
  }

  const Segment& segment_;
  Id slot_;
  std::atomic<std::uint64_t>* counter_ = nullptr;
  std::uint64_t run_ = 0;
};

// Since the store was made. A row's are those of every group that has had it.
GetCounts hits_in_row(const Segment& segment, Id group);
GetCounts gets_in_no_group(const Segment& segment);
GetCounts all_gets(const Segment& segment);

}  // namespace spillway::store
