#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "alloc/compaction_plan.hpp"
#include "alloc/ledger.hpp"
#include "iouring/format/location.hpp"
#include "shm/segment/records.hpp"
#include "shm/segment/signal.hpp"
#include "shm/segment/statistics.hpp"

namespace spillway::segment {

inline constexpr Id kCoordinatorSlot = 0;
inline constexpr Id kCheckerSlot = 1;
inline constexpr Id kFirstWorkerSlot = 2;
inline constexpr std::uint32_t kMaxWorkers = 4096;
inline constexpr std::uint32_t kMaxBlocks = 1U << 30U;
inline constexpr std::uint32_t kMaxGroups = 65536;
inline constexpr std::uint32_t kMaxTasks = 65536;
inline constexpr std::size_t kMaxTransitCells = 8;
inline constexpr std::uint64_t kTransitBufferSize = iouring::kFrameSize;
// The record that stands for "in no group". It is never spared and never freed.
inline constexpr Id kUngrouped = 1;

struct alignas(64) PoolControl {
  alloc::Ledger ledger;
  alloc::LruPool lru;
  Logged<std::uint32_t> droppable_blocks;
  Logged<std::uint32_t> spillable_blocks;

  // Hints to write ahead of eviction, set under the lock. A stale one only costs a look.
  Counter charged_since_hint;
  std::atomic<bool> write_ahead_wanted;
  std::atomic<Id> write_ahead_spares;
  // A request that keeps losing its victims to others goes first until this monotonic time.
  std::atomic<std::int64_t> precedence_until_ns;

  alloc::Fragmentation last_defeat;  // What compaction saw when it last gave up.
  alloc::Arena arena;
};

// The one block that compaction is moving. A move only rolls forward.
struct Move {
  Logged<Id> block;
  Logged<Id> new_extent;  // kNil for a slide, which first takes in the hole that it crosses.
  Logged<std::uint64_t> to;
  Logged<std::uint64_t> size;
  std::atomic<std::uint64_t> copied;  // Written by the coordinator, after each chunk.
};

struct UserMemoryControl {
  std::atomic<std::uint64_t> lock;
  // Under that lock.
  std::atomic<bool> backed;
  std::atomic<bool> formatted;
  std::atomic<bool> damaged;
};

// The fixed part of the control region.
struct Control {
  alignas(64) std::atomic<std::uint64_t> lock;  // See word_lock.hpp.
  // Left by destructors that found the lock busy, for its next holder.
  std::atomic<bool> needs_sweep;

  alignas(64) alloc::Slab blocks;
  alloc::Slab extents;
  alloc::Slab name_tails;
  alloc::Slab groups;
  alloc::Slab tasks;
  List watched;  // Blocks whose last unpin has work to do.
  List placement_queue;
  List read_queue;
  List write_queue;
  List discard_queue;
  Move move;
  std::array<PoolControl, 2> pools;
  alignas(64) Statistics statistics;

  alignas(64) std::array<Signal, 64> name_changed;  // By the name's tag.
  Signal memory_changed;                            // Bytes were freed, or a task came or went.
  Signal job_done;                                  // A spill, restore or placement ended.
  Signal transit_changed;
  // Rises while the coordinator gets work done, so that a long job is not taken for a hang.
  alignas(64) Counter heartbeat;
  alignas(64) std::atomic<std::uint64_t> use_counter;  // Stamps, where the TSC cannot give them.

  alignas(64) std::atomic<Id> slot_limit;  // No slot from here up has been used.
  // For each slot, how many cells of its pin row are backed and may be read. Its worker raises it.
  std::array<std::atomic<std::uint32_t>, kFirstWorkerSlot + kMaxWorkers> pin_row_length;

  UserMemoryControl user_memory;
  std::array<TransitCell, kMaxTransitCells> transit;
  std::array<Logged<Id>, 8192> group_buckets;
  alignas(64) alloc::Journal journal;
};

}  // namespace spillway::segment
