#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "alloc/cold_list.hpp"
#include "alloc/ledger.hpp"
#include "iouring/format/location.hpp"
#include "shm/segment/layout/activity.hpp"
#include "shm/segment/layout/layout.hpp"
#include "shm/segment/layout/records.hpp"
#include "shm/segment/layout/saving.hpp"
#include "shm/segment/layout/stash.hpp"
#include "shm/segment/layout/statistics.hpp"
#include "shm/segment/sync/signal.hpp"

namespace spillway::segment {

inline constexpr Id kCoordinatorSlot = 0;
inline constexpr Id kCheckerSlot = 1;
inline constexpr Id kFirstWorkerSlot = 2;
inline constexpr std::uint32_t kMaxWorkers = 4096;
inline constexpr std::uint32_t kMaxBlocks = 1U << 30U;
inline constexpr std::uint32_t kMaxGroups = 65536;
inline constexpr std::uint32_t kMaxTasks = 65536;
// The staging area has room for so many frames at most.
inline constexpr std::uint32_t kMaxStagedFrames = 256;
// The record that stands for "in no group". It is never exempt and never freed.
inline constexpr Id kUngrouped = 1;

// The first rows of the directory are no blocks: they mark the ends of each pool and of the staging
// area, and keep the place to which a block is being moved. Balloons and frames have rows of their
// own, so that a full directory stops neither a shrink nor a stream.
constexpr Id bottom_row(Pool pool) { return 1 + 2 * static_cast<Id>(pool); }
constexpr Id top_row(Pool pool) { return bottom_row(pool) + 1; }
inline constexpr Id kMoveTargetRow = 5;
inline constexpr Id kStagingBottomRow = 6;
inline constexpr Id kStagingTopRow = 7;
inline constexpr Id kFirstBalloonRow = 8;
inline constexpr Id kBalloonsPerPool = 512;
constexpr Id first_balloon_row(Pool pool) {
  return kFirstBalloonRow + kBalloonsPerPool * static_cast<Id>(pool);
}
inline constexpr Id kFirstFrameRow = kFirstBalloonRow + 2 * kBalloonsPerPool;
constexpr bool is_balloon_row(Id id) { return id >= kFirstBalloonRow && id < kFirstFrameRow; }
inline constexpr Id kFirstBlockRow = kFirstFrameRow + kMaxStagedFrames;
inline constexpr Id kRowsOfNoName = kFirstBlockRow - kStagingBottomRow;

struct alignas(64) PoolControl {
  // Stashes read this line for each eviction, and it changes little while they evict.
  alloc::Ledger ledger;
  // A request that keeps losing its victims to others goes first until this monotonic time.
  std::atomic<std::int64_t> precedence_until_ns;

  alignas(64) CacheTotals cached;
  Logged<std::uint64_t> paged;  // The part of execution memory that has an address.

  // See store/sizing/pool_size.hpp and store/sizing/balloons.hpp.
  Logged<std::uint64_t> given;  // The size that was asked for, or alloc::kSelfSizing.
  Logged<std::uint64_t> ballooned;
  std::atomic<std::uint64_t> span;  // So much of its addresses is to be mapped. Set under the lock.
  Hint<std::uint64_t> peak;         // The most that was in use since the coordinator last looked.
  Hint<std::uint64_t> grow_at;      // Beyond so much in use, the coordinator wants to be woken.

  // Asks the coordinator for write-behind.
  Counter charged_since_hint;
  std::atomic<bool> write_behind_wanted;
  Hint<Id> write_behind_spares;

  Hint<std::int64_t> obstacles_seen_ns;  // When views and drafts were last marked as seen.
  Hint<std::uint64_t> immovable_bytes;   // At the last look, for messages.
  alloc::Arena arena;

  alignas(64) alloc::Returns returns;
  alignas(64) alloc::ColdList coldest;
  alloc::ColdList coldest_outside_group;  // For a group whose own blocks fill the first list.
  alloc::ColdList coldest_of_a_kind;      // When only blocks that need no disk can go.
  alloc::Newcomers newcomers_outside_group;
  Counter passes_over_all_rows;  // To fill those lists.
};

// Part of a draft, on its way to disk.
struct Frame {
  static constexpr std::uint32_t kWholeBlock = UINT32_MAX;  // Which can share a pack file.
  // Has no bytes, and asks for the stream's file to be copied to another directory.
  static constexpr std::uint32_t kMove = UINT32_MAX - 1;

  Logged<Id> draft;
  Logged<std::uint32_t> index;
};

// Memory for what has no place in a pool, until it is written; see store/disk/staging.hpp.
struct alignas(64) Staging {
  List deferred;  // Sealed blocks that are gathered, to be written together.
  List failed;    // Those whose writes have failed.
  List frames;
  Logged<std::uint64_t> deferred_bytes;
  Logged<std::uint64_t> outgoing_bytes;  // Those, and all that is queued or being written.
  Hint<std::uint64_t> departures;        // Rises when room is freed, or a write fails.
  Hint<std::uint64_t> wanted;            // The longest extent that someone waits for.
  alloc::Arena arena;
  std::array<Frame, kMaxStagedFrames> frame_rows;
};

// The one block that compaction is moving. A move only rolls forward.
struct Move {
  Logged<Id> block;
  Logged<bool> slides;  // Across the hole beside it, in the reserved range. Else to kMoveTargetRow.
  Logged<std::uint64_t> to;
  std::atomic<std::uint64_t> copied;  // Written by the coordinator, after each piece.
};

// Raised by the coordinator, so that a long job is not taken for a hang; see
// store/disk/progress.hpp.
struct Progress {
  Counter oldest_write;
  Counter passes;
  Counter compaction;
  std::array<Counter, 61> large_blocks;  // By id: the id in the upper half, a count in the lower.
};

// Where to look for expired blocks. A time here, in Unix milliseconds or 0 for never, is no later
// than that of any block that it stands for. Written under the lock.
struct ExpiryHints {
  // Runs of so many rows are dealt to the stripes in turn.
  static constexpr std::size_t kRun = 512;
  static constexpr std::size_t kStripes = 2048;
  static constexpr std::size_t stripe_of(Id id) { return id / kRun % kStripes; }

  Hint<std::uint64_t> soonest;
  Hint<std::uint32_t> cursor;  // The stripe to look at next.
  std::array<Hint<std::uint64_t>, kStripes> stripes;
  Hint<std::uint64_t> soonest_lease;  // The same for Group::lease_ends, and by its clock.
};

// Any process writes these; see store/eviction/stamps.hpp.
struct StampClock {
  std::atomic<std::uint64_t> ceiling;  // No stamp so far is higher.
  std::atomic<std::uint64_t> tsc_offset;
};

// The last request to change the store's sizes and limits, and the coordinator's answer.
struct Resizing {
  static constexpr std::uint64_t kUnchanged = UINT64_MAX;

  std::array<Logged<std::uint64_t>, 2> pools;
  Logged<std::uint64_t> spill_limit;  // 0 for none.
  Logged<std::uint64_t> evict_when_full;
  Logged<std::uint64_t> asked;  // Its number.
  Logged<std::uint64_t> answered;
  Hint<std::uint64_t> finished;  // The pools have shrunk as far as they can for now.
  Logged<Code> outcome;
  Words<64> refusal;
};

struct UserMemoryControl {
  std::atomic<std::uint64_t> lock;
  // Under that lock.
  std::atomic<bool> backed;
  std::atomic<bool> formatted;
  std::atomic<bool> damaged;
  std::atomic<bool> only_read;  // The holder changes nothing, so its death damages nothing.
};

// The fixed part of the control region.
struct Control {
  alignas(64) std::atomic<std::uint64_t> lock;  // See word_lock.hpp.
  // Left by destructors that found the lock busy, for its next holder.
  std::atomic<bool> needs_cleanup;
  std::atomic<std::uint8_t> latching_holds;  // Rises as one ends; see store/transactions/latch.hpp.
  Logged<std::uint64_t> open_stashes;        // A bit for each.
  Hint<std::int64_t> stashes_barred_until_ns;

  // Read by every call, and seldom written.
  // How many rows of each table have memory behind them, and a count that rises after any does.
  alignas(64) std::array<std::atomic<std::uint32_t>, kTableCount> rows;
  std::atomic<std::uint32_t> growth;
  Hint<Id> draining;  // Compaction waits for this block's views to end, so new ones hold back.
  std::atomic<std::uint64_t> pin_handovers;        // See store/directory/pins.hpp.
  std::atomic<Id> slot_limit;                      // No slot from here up has been used.
  std::array<Hint<std::uint32_t>, 2> stash_sizes;  // By pool. They follow its size.

  // A table that runs low, which the coordinator is to grow before any worker has to.
  alignas(64) std::array<Hint<bool>, kTableCount> rows_wanted;

  // The hash table's mask above its count of buckets. Published after commit.
  alignas(64) std::atomic<std::uint64_t> bucket_shape;

  alignas(64) alloc::IdAllocator blocks;
  Logged<std::uint32_t> sealed_blocks;  // Of all groups.
  NameTails name_tails;
  alloc::IdAllocator groups;
  alloc::IdAllocator tasks;
  List watched;  // Blocks whose last unpin has work to do.
  Logged<std::uint32_t> watched_count;
  Hint<std::uint32_t> watched_to_settle;  // So many of the first may have lost their last pin.
  List placement_queue;
  List read_queue;
  List write_queue;
  List discard_queue;
  Move move;
  Resizing resizing;
  // Odd while the coordinator takes memory away, and higher after each time.
  std::atomic<std::uint64_t> punches;
  std::atomic<bool> workers_have_backed;  // And so one that died may have left some unrecorded.
  std::array<PoolControl, 2> pools;
  Staging staging;
  alignas(64) Statistics statistics;
  Activity activity;

  static constexpr std::size_t kNameSignals = 64;
  alignas(64) std::array<Signal, kNameSignals> name_changed;  // By the name's hash.
  Signal watched_name_changed;  // Follows each of those that is armed, for one who awaits many.
  Signal memory_changed;        // Bytes were freed, or a task came or went.
  Signal job_done;              // A spill, restore or placement ended.
  alignas(64) Progress progress;
  alignas(64) Saving saving;
  alignas(64) StampClock stamp_clock;

  // For each slot, how many cells of its pin row are backed and may be read. Its worker raises it.
  alignas(64) std::array<std::atomic<std::uint32_t>, kFirstWorkerSlot + kMaxWorkers> pin_row_length;

  alignas(64) ExpiryHints expiry;
  UserMemoryControl user_memory;
  std::array<Logged<Id>, 8192> group_buckets;
  alignas(64) alloc::Journal journal;
  std::array<Stash, kMaxStashes> stashes;

  void notify_name(std::size_t index) {
    if (name_changed[index].notify()) watched_name_changed.notify();
  }
};

}  // namespace spillway::segment
