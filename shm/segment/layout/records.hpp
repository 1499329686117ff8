#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "alloc/extents.hpp"
#include "shm/segment/sync/signal.hpp"
#include "spillway/options.hpp"

// The rows of the segment's tables. All start as zero bytes. `Logged` fields change only under the
// lock; an atomic's comment names its writer.
namespace spillway::segment {

using alloc::Hint;
using alloc::Id;
using alloc::kNil;
using alloc::List;
using alloc::ListLinks;
using alloc::Logged;

// Text that may be read while it is rewritten, in zero-padded words.
template <std::size_t kWords>
using Words = std::array<std::atomic<std::uint64_t>, kWords>;

// What a get reads of a block: one cache line, which it never writes.
struct alignas(64) BlockKey {
  std::atomic<std::uint64_t> state;  // See store/directory/block_state.hpp. Published after commit.
  std::atomic<Id> next;              // In its bucket. Published after commit.
  std::atomic<std::uint32_t> hash;
  alloc::Extent extent;  // Its measure holds for a sealed block that is not in memory, too.
  Words<4> name;         // Of a longer name, three words and then the row of its tail.
};

// The rest of a long name takes a run of these rows, and its text goes on through them all.
struct NameTail {
  static constexpr std::size_t kMostRows = 15;
  static constexpr std::uint32_t rows_for(std::size_t text_length) {
    return static_cast<std::uint32_t>((text_length + 8 + 15) / 16);
  }

  Logged<Id> next_free;  // Not in the text's place, as a freed block's name is still read.
  std::atomic<std::uint64_t> text;
};

// A freed run is used again for a tail of the same length.
struct NameTails {
  std::array<Logged<Id>, NameTail::kMostRows + 1> first_free;  // By the run's rows.
  Logged<Id> high_water;
  Logged<std::uint32_t> used;  // Rows.
};

struct ExtentRecord {
  alloc::Extent extent;
  alloc::ExtentLinks links;
};

enum class Phase : std::uint8_t {
  kFree,
  kDraft,  // Has a name but is not sealed.
  kSealed,
  kDoomed,     // Nameless, and waits for its last pin.
  kDiscarded,  // Only its disk copy is left.
  kPage,       // Execution memory.
  kSpare,      // In a stash, to take a block that is yet to be put.
  kFrame,      // Part of a draft, on its way to disk.
};

enum class Place : std::uint8_t {
  kNone,
  kAwaitingExtent,  // Charged, but no hole fits.
  kGrowing,         // A draft with an extent, charged for a larger one that does not fit.
  kAwaitingRead,
  kReading,  // A worker or the coordinator is reading it into its extent.
  kResident,
  kStaged,  // In no pool, and charged to none: its extent is in the staging area.
};

enum class Copy : std::uint8_t {
  kNone,
  kQueued,
  kWriting,
  kFailed,  // Write-behind skips it: it is written only on demand.
  kPresent,
};

// Where a row is in its life. store/transactions/life.hpp has the steps from one condition to the
// next.
struct alignas(4) Condition {
  static constexpr std::uint8_t kParked = 1;  // Found pinned, so no candidate for eviction.
  static constexpr std::uint8_t kMoving = 2;

  Phase phase = Phase::kFree;
  Place place = Place::kNone;
  Copy copy = Copy::kNone;
  std::uint8_t marks = 0;

  constexpr bool parked() const { return (marks & kParked) != 0; }
  constexpr bool moving() const { return (marks & kMoving) != 0; }
  constexpr bool operator==(const Condition& other) const {
    return std::bit_cast<std::uint32_t>(*this) == std::bit_cast<std::uint32_t>(other);
  }
};

// The rest of a block or page.
struct alignas(64) BlockEntry {
  static constexpr std::uint8_t kAbandoned = 1;  // By a destructor that could not get the lock.
  static constexpr std::uint8_t kSeen = 2;       // By a request that it stood in the way of.
  static constexpr std::uint8_t kKept = 4;  // By the coordinator; see store/persist/shards.hpp.
  static constexpr std::uint8_t kRevocable = 8;  // Of a draft; see store/blocks/revocation.hpp.
  static constexpr std::uint8_t kRevoked = 16;
  static constexpr std::uint8_t kLostFrame = 32;  // Of a draft: the write of a frame has failed.

  // See store/placement/extents.hpp: this row's extent, and the row of this number's extent. Each
  // is XORed with this number, so that zero bytes pair every row with its own.
  Logged<Id> extent_link;
  Logged<Id> row_link;
  ListLinks in_queue;  // Of the coordinator's work, or of the watched.
  ListLinks in_list;   // A worker's drafts, a task's pages, or the free.
  // The entry fills its cache line, so fields of different conditions share their bytes.
  union {
    Logged<std::uint64_t> type{};
    Logged<std::uint64_t> growing_charge;  // In Place::kGrowing.
  };
  Logged<std::uint32_t> disk_file;
  Logged<std::uint32_t> disk_offset;  // Only packs have an offset and a length, and they are small.
  Logged<std::uint32_t> disk_length;
  union {
    Logged<Id> writer{};              // A draft's slot.
    Logged<Id> task;                  // Of a page.
    Logged<std::uint32_t> sealed_at;  // Of a sealed block.
  };
  Logged<Condition> condition;
  Logged<Level> level;
  Logged<Pool> pool;
  Logged<bool> owned;
  std::atomic<std::uint8_t> notes;  // Anyone sets these, and they end with the row.
  // The row's state word when it was taken, which tells this block from the row's others.
  Logged<std::uint64_t> birth;

  Phase phase() const { return condition.get().phase; }
  Place place() const { return condition.get().place; }
  Copy copy() const { return condition.get().copy; }
};

// Of the sealed blocks in one pool's memory.
struct CacheTotals {
  Logged<std::uint64_t> bytes;
  Logged<std::uint64_t> parked_bytes;
  Logged<std::uint32_t> spillable_blocks;
  Logged<std::uint32_t> droppable_blocks;  // With no disk level.
  Logged<std::uint32_t> parked_blocks;

  std::uint64_t evictable_bytes() const { return bytes - parked_bytes; }
  std::uint64_t blocks() const { return std::uint64_t{spillable_blocks} + droppable_blocks; }
  std::uint64_t evictable_blocks() const { return blocks() - parked_blocks; }
};

// For reports. Written under the lock; see store/statistics/group_history.hpp.
struct GroupHistory {
  // In a group's record, what to add to the hits of its row. The sums wrap.
  Hint<std::uint64_t> memory_hits;
  Hint<std::uint64_t> disk_hits;
  Hint<std::uint64_t> lost_blocks;
  Hint<std::uint64_t> missing_blocks;  // Lost, and not put again. Signed, as stashes have shares.
  Hint<std::uint64_t> last_loss_at;    // Unix milliseconds.
};

struct Group {
  // See store/blocks/members.hpp.
  static constexpr Id kRun = 256;
  static constexpr std::size_t kStripes = 1024;
  static constexpr std::size_t stripe_of(Id id) { return id / kRun % kStripes; }

  Logged<std::uint32_t> drafts;
  Logged<std::uint32_t> sealed_blocks;
  std::array<CacheTotals, 2> cached;
  Logged<Level> level;
  Logged<bool> lease_noted;  // The saver knows to forget the blocks from before the lease.
  Logged<std::uint64_t> expected_blocks;
  Logged<std::uint64_t> lease_ends;  // In ms by the host's monotonic clock, or 0 with no lease.
  Logged<std::uint64_t> disk_bytes;
  GroupHistory history;
  Logged<Id> next;  // In its bucket, or among the free.
  Logged<std::uint32_t> hash;
  Logged<std::uint32_t> name_length;
  Words<32> name;
  std::array<std::atomic<std::uint64_t>, kStripes / 64> stripes;  // Any writer sets a bit.
};

struct TaskEntry {
  struct InPool {
    Logged<std::uint64_t> held;
    Logged<std::uint64_t> paged;    // The part of `held` that is pages.
    Logged<std::uint64_t> minimum;  // The ledger charges it even while `held` is less.
    // What its worker waits for on top of its charge, or 0.
    std::atomic<std::uint64_t> awaited;
    // Releases that found the lock busy. The worker raises the first, and a cleanup catches up.
    std::atomic<std::uint64_t> release_asked;
    Logged<std::uint64_t> release_done;
    Logged<bool> active;
    std::atomic<bool> spill_asked;     // Set by a task that waits, and cleared with the answer.
    std::atomic<bool> awaits_minimum;  // Written with `awaited`.

    std::uint64_t charged() const { return std::max(held.get(), minimum.get()); }
    // The part of a request that its minimum does not cover.
    std::uint64_t beyond_minimum(std::uint64_t size) const {
      return size - std::min(size, charged() - held);
    }
  };

  std::array<InPool, 2> pools;
  List pages;
  ListLinks in_slot;
  Logged<Id> slot;
  std::atomic<bool> abandoned;
  // Spares a cleanup the walk of its pages. One that dies leaves the work to the next.
  enum class Pages : std::uint8_t { kInUse, kSomeAbandoned, kBeingFreed };
  std::atomic<Pages> page_state;
  // Its worker's threads that sleep on `spill_wanted`: one, or two while one replaces another.
  std::atomic<std::uint16_t> listeners;
  Signal spill_wanted;
};

enum class Wait : std::uint8_t { kNothing, kBlock, kMemory, kDisk, kCompaction };
enum class SlotState : std::uint8_t { kVacant, kOccupied, kReaping };

// The atomics are written by whoever has the slot's lock: its worker, or its reaper.
struct alignas(64) Slot {
  std::atomic<std::uint32_t> incarnation;
  std::atomic<SlotState> state;
  std::atomic<std::int64_t> pid;
  std::atomic<std::uint64_t> pid_namespace;
  List drafts;
  List tasks;
  Logged<std::uint64_t> unsealed_bytes;
  Logged<std::uint64_t> execution_bytes;
  Logged<std::uint32_t> task_count;
  Words<16> command;
  std::array<Logged<Id>, 16> reads;  // The blocks that its threads are reading into a pool.

  // On a line of their own, which no other worker touches. Hits and misses outlive the worker.
  // Hits in groups are counted in GroupHits instead.
  alignas(64) std::atomic<std::uint64_t> memory_hits;
  std::atomic<std::uint64_t> disk_hits;
  std::atomic<std::uint64_t> misses;
  std::atomic<std::uint64_t> waits;
  std::atomic<std::uint64_t> private_bytes;
  std::atomic<Wait> waiting_for;
};

static_assert(sizeof(BlockKey) == 64 && sizeof(BlockEntry) == 64 && sizeof(NameTail) == 16 &&
                  sizeof(ExtentRecord) == 32 && sizeof(Group) == 544 && sizeof(TaskEntry) == 144 &&
                  sizeof(Slot) == 320,
              "layout changed: raise kLayoutVersion");

}  // namespace spillway::segment
