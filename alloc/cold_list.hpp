#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "alloc/ids.hpp"

// Exact LRU order with no tree. Each use stamps its block, and stamps only rise. So the blocks that
// were coldest at one moment stay the coldest, in the same order, less those stamped since.
namespace spillway::alloc {

// What eviction needs to know of a block, in a column that is quick to scan.
struct EvictionFlags {
  static constexpr std::uint32_t kCandidate = 1;  // Sealed, in memory, and not known to be pinned.
  static constexpr std::uint32_t kOffHeap = 2;
  static constexpr std::uint32_t kNeedsNoWrite = 4;
  static constexpr std::uint32_t kDroppable = 8;
  static constexpr std::uint32_t kNeedsWrite = 16;
  static constexpr std::uint32_t kUnownedOnDisk = 32;  // Sealed, and whether in memory or not.
  static constexpr unsigned kGroupShift = 8;

  static Id group(std::uint32_t block_flags) { return block_flags >> kGroupShift; }
};

struct Filter {
  std::uint32_t flags = 0;  // Those that a block must have and, with kCandidate, its pool.
  Id exempt = kNil;         // A group to leave out.

  bool admits(std::uint32_t block_flags) const {
    static_assert(EvictionFlags::kOffHeap == EvictionFlags::kCandidate << 1U);
    const std::uint32_t mask = flags | (flags & EvictionFlags::kCandidate) << 1U;
    return (block_flags & mask) == flags && EvictionFlags::group(block_flags) != exempt;
  }
  bool operator==(const Filter&) const = default;
};

struct UseColumns {
  const std::atomic<std::uint64_t>* stamps;
  const Logged<std::uint32_t>* eviction_flags;

  std::uint64_t stamp(Id id) const { return stamps[id].load(std::memory_order_relaxed); }
};

struct ColdBlocks {
  static constexpr std::uint64_t kAll = ~std::uint64_t{0};

  std::vector<Id> ids;           // The coldest first.
  std::uint64_t horizon = kAll;  // No block with a stamp up to this is left out.
  std::uint64_t last_stamp = 0;  // That of the last of them.
};

// Up to `wanted` of the first `rows` rows. It reads each row once, and needs no lock.
ColdBlocks select_coldest(UseColumns columns, Id rows, Filter filter, std::size_t wanted);

template <std::uint64_t kLength>
struct RingOfIds {
  static constexpr std::uint64_t kKept = kLength;

  Hint<std::uint64_t> count;
  std::array<Hint<Id>, kKept> latest;

  void add(Id id) {
    latest[count % kKept] = id;
    count = count + 1;
  }
};

// Candidates that came back with an old stamp, after a list may have dropped or missed them.
struct Returns : RingOfIds<1024> {
  void void_all_lists() { count = count + kKept + 1; }
};

// Blocks that have become candidates.
using Newcomers = RingOfIds<4096>;

// A selection, shared by all who evict. It changes under the lock, but in no transaction: whoever
// takes the lock from the dead voids it.
struct ColdList {
  static constexpr std::uint32_t kCapacity = 32768;
  static constexpr std::uint32_t kRoomForReturns = 256;

  Hint<std::uint32_t> flags;
  Hint<Id> exempt;
  Hint<std::uint64_t> horizon;
  Hint<std::uint64_t> returns_seen;
  Hint<std::uint64_t> newcomers_seen;
  Hint<std::uint32_t> head;
  Hint<std::uint32_t> end;
  Hint<std::uint32_t> rebuild_at;  // From here on a successor should be made ready.
  Hint<bool> rebuild_wanted;
  Hint<std::uint32_t> dealt_to;  // Stashes have copies of the list up to here.
  // Before `passed_to`, only this group's blocks are left. Its puts need not pass them again.
  Hint<Id> passing_group;
  Hint<std::uint32_t> passed_to;
  std::array<Hint<Id>, kRoomForReturns + kCapacity> ids;

  Filter filter() const { return {flags, exempt}; }
  bool still_cold(UseColumns columns, Id id) const {
    return columns.stamp(id) <= horizon && filter().admits(columns.eviction_flags[id]);
  }

  // `now` and `returns_so_far` are from before the selection began.
  void fill(Filter of, const ColdBlocks& cold, std::uint64_t now, std::uint64_t returns_so_far);
  // Puts the blocks that have returned in their places or, if that is long work, empties the list.
  void take_in(const Returns& returns, UseColumns columns);
  // All the `count` blocks that the filter admits, if they are few and each was listed or is a
  // newcomer. It reads no other row.
  std::optional<ColdBlocks> select_again(const Newcomers& newcomers, UseColumns columns,
                                         std::uint64_t count) const;

 private:
  bool insert(UseColumns columns, Id id, int& steps_left);
};

}  // namespace spillway::alloc
