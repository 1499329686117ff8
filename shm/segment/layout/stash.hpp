#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "shm/segment/layout/records.hpp"

namespace spillway::segment {

inline constexpr std::size_t kMaxStashes = 64;

// What stashes have changed since the store was made. Sums wrap for a fall.
enum class Tally : std::uint8_t {
  kCachedBytes,
  kSpillableBlocks,
  kDroppableBlocks,
  kSealedBlocks,
  kPuts,
  kEvictedBlocks,  // To disk.
  kEvictedBytes,
  kDroppedBlocks,
  kDroppedBytes,
  kLostAndPutAgain,
};

struct Tallies {
  std::array<Logged<std::uint64_t>, 10> sums;

  Logged<std::uint64_t>& operator[](Tally tally) { return sums[static_cast<std::size_t>(tally)]; }
};

// A stash's tallies for one group after another. The group's record lives while it is named here.
struct GroupTallies {
  // The stash names one in a free place while it has latched a block of that group, and no
  // rollback undoes that. All else is done under the lock.
  Logged<Id> group;
  Hint<Level> level;  // Of its last put.
  Tallies tallies;    // In its own transactions.
  Tallies folded;     // So much of them is in the store's totals.

  std::uint64_t unfolded(Tally tally) { return tallies[tally] - folded[tally]; }
};

// What one thread of a worker has set aside in one pool, so that it can put, remove and promote
// without the store's lock; see store/stash/.
struct alignas(64) Stash {
  static constexpr std::size_t kMostSpares = 256;
  static constexpr std::size_t kMostVictims = 256;
  static constexpr std::size_t kMostGroups = 8;
  static constexpr std::uint64_t kInUse = 1;

  // A handle, with kInUse during a turn. Closing the stash makes it one that nobody has.
  std::atomic<std::uint64_t> turn;
  // Bytes that the ledger has charged, and that no block has yet. The lock's holder may take them.
  std::atomic<std::uint64_t> credit;
  std::atomic<std::uint32_t> bucket;  // The last that it has tried to latch.
  std::atomic<bool> recalled;         // Set under the lock. It then latches nothing more.
  Hint<bool> seen;                    // In this turn, by a request that it stood in the way of.
  Logged<Pool> pool;
  Signal turn_ended;
  Logged<std::uint64_t> owner;    // A tenure.
  Logged<std::uint64_t> granted;  // All the credit that it has had, less what was taken back.
  std::array<GroupTallies, kMostGroups> groups;
  std::array<std::atomic<std::uint64_t>, kMostSpares> spares;  // See store/stash/spares.hpp.

  // The rest is only for whoever has the turn, and a kill leaves nothing there that counts.
  struct SpareIndex {
    static constexpr std::size_t kLists = 128;

    std::array<std::uint16_t, kLists> first;
    std::array<std::uint8_t, kLists> refills;  // How often each has run out lately.
    std::array<std::uint16_t, kMostSpares> next;
    std::uint16_t first_empty;
    std::uint16_t empty_count;
    std::uint64_t bytes;
  } index;
  // A run of the pool's list of cold blocks.
  struct Victims {
    std::uint64_t horizon;
    std::uint64_t returns_seen;
    std::uint32_t next;
    std::uint32_t end;
    std::array<Id, kMostVictims> ids;
  } victims;
  std::uint32_t puts_in_other_groups;

  alloc::Journal journal;

  // Its credit, with what a turn has in hand or a kill has dropped.
  std::uint64_t unspent() { return granted - sum_of(Tally::kCachedBytes); }
  std::uint64_t sum_of(Tally tally) {
    std::uint64_t sum = 0;
    for (GroupTallies& each : groups) sum += each.tallies[tally];
    return sum;
  }
  // Null if it has none. For kNil, a free place.
  GroupTallies* tallies_of(Id group) {
    const auto found = std::ranges::find(groups, group, &GroupTallies::group);
    return found == groups.end() ? nullptr : &*found;
  }
};

}  // namespace spillway::segment
