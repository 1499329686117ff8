#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "alloc/extents.hpp"
#include "alloc/lru.hpp"
#include "spillway/options.hpp"

// The rows of the segment's tables. All start as zero bytes. `Logged` fields change only under the
// lock; an atomic's comment names its writer.
namespace spillway::segment {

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
  std::atomic<std::uint64_t> state;  // See store/block_state.hpp. Published after commit.
  std::atomic<Id> next;              // In its bucket. Published after commit.
  std::atomic<std::uint32_t> tag;    // 24 bits of the name's hash, then its length.
  Logged<std::uint64_t> start;       // From the segment's first byte.
  Logged<std::uint64_t> size;
  Words<4> name;
};

struct NameTail {
  Words<28> words;
  Logged<Id> next_free;
};

enum class Phase : std::uint8_t {
  kFree,
  kDraft,  // Has a name but is not sealed. On its worker's list.
  kSealed,
  kDoomed,     // Nameless, and waits for its last pin. On the watched list.
  kDiscarded,  // Only its disk copy is left. On the discard queue.
  kPage,       // Execution memory. On its task's list.
};

enum class Place : std::uint8_t {
  kNone,
  kAwaitingExtent,  // Charged, but no hole fits. On the placement queue.
  kAwaitingRead,    // On the read queue.
  kReading,         // The disk may write to its extent.
  kResident,
};

enum class Copy : std::uint8_t {
  kNone,
  kQueued,  // On the write queue.
  kWriting,
  kFailed,  // Not written ahead again, only on demand.
  kPresent,
};

// The rest of a block or page.
struct BlockEntry {
  alloc::TreeNode lru;
  Logged<TypeTag> type;
  Logged<std::uint64_t> charged;
  Logged<std::uint64_t> disk_offset;
  Logged<std::uint64_t> disk_length;
  Logged<std::uint32_t> disk_file;
  ListLinks in_queue;  // Of the coordinator's work.
  ListLinks in_list;   // A worker's drafts, a task's pages, the watched, or the free.
  Logged<std::uint32_t> bucket;
  Logged<Id> extent;
  Logged<Id> group;
  Logged<Id> name_tail;
  Logged<Id> holder;  // A draft's slot, or a page's task.
  Logged<Phase> phase;
  Logged<Place> place;
  Logged<Copy> copy;
  Logged<Level> level;
  Logged<Pool> pool;
  Logged<bool> owned;
  Logged<bool> parked;          // Found pinned, so moved from the LRU order to the watched list.
  std::atomic<bool> abandoned;  // By a destructor that could not get the lock.
};

struct Group {
  struct InPool {
    alloc::LruGroup lru;
    Logged<std::uint64_t> cached_bytes;
    Logged<std::uint32_t> cached_blocks;
    Logged<std::uint32_t> droppable_blocks;  // Cached, with no disk level.
  };

  Logged<std::uint32_t> members;  // Drafts and sealed blocks.
  Logged<std::uint32_t> sealed_blocks;
  Logged<std::uint64_t> expected_blocks;
  Logged<std::uint64_t> disk_bytes;
  Logged<Id> next;  // In its bucket, or among the free.
  Logged<std::uint32_t> tag;
  Logged<Level> level;
  std::array<InPool, 2> pools;
  Words<32> name;
};

struct TaskEntry {
  struct InPool {
    Logged<std::uint64_t> held;
    Logged<std::uint64_t> paged;  // The part of `held` that is pages.
    // Releases that found the lock busy. The worker raises the first, and a sweep catches up.
    std::atomic<std::uint64_t> release_asked;
    Logged<std::uint64_t> release_done;
    Logged<bool> active;
  };

  std::array<InPool, 2> pools;
  List pages;
  ListLinks in_slot;
  Logged<Id> slot;
  std::atomic<bool> abandoned;
};

enum class Wait : std::uint8_t { kNothing, kBlock, kMemory, kDisk, kCompaction };
enum class Tenancy : std::uint8_t { kVacant, kOccupied, kReaping };

// The atomics are written by whoever has the slot's lock: its worker, or its reaper.
struct alignas(64) Slot {
  std::atomic<std::uint32_t> incarnation;
  std::atomic<Tenancy> tenancy;
  std::atomic<std::int64_t> pid;
  List drafts;
  List tasks;
  Logged<std::uint64_t> unsealed_bytes;
  Logged<std::uint64_t> execution_bytes;
  Logged<std::uint32_t> task_count;
  Words<16> command;

  // On a line of their own, which no other worker touches. Hits and misses outlive the worker.
  alignas(64) std::atomic<std::uint64_t> memory_hits;
  std::atomic<std::uint64_t> disk_hits;
  std::atomic<std::uint64_t> misses;
  std::atomic<std::uint64_t> waits;
  std::atomic<Wait> waiting_for;
};

// One frame on its way between a worker and the disk; see store/transit.hpp.
struct alignas(64) TransitCell {
  enum class Op : std::uint8_t { kRead, kWriteWhole, kWriteFrame };

  std::atomic<std::uint32_t> state;
  Id block;
  std::uint64_t frame;
  std::uint32_t length;
  Op op;
  Code code;
  Words<64> message;
};

static_assert(sizeof(BlockKey) == 64 && sizeof(BlockEntry) == 104 && sizeof(alloc::Extent) == 40 &&
                  sizeof(NameTail) == 232 && sizeof(Group) == 424 && sizeof(TaskEntry) == 104 &&
                  sizeof(Slot) == 256 && sizeof(TransitCell) == 576,
              "layout changed: raise kLayoutVersion");

}  // namespace spillway::segment
