#pragma once

#include <span>
#include <vector>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/stash/spares.hpp"
#include "shm/store/transactions/life.hpp"

// Putting, removing and promoting plain blocks from a stash. It takes no lock but the latch of a
// name's bucket, never waits, and writes only its own stash and the rows of the blocks concerned.
namespace spillway::store {

// Names one opening of a stash, or none if it is 0. From the lowest bit: Stash::kInUse, the index,
// and a count.
struct StashHandle {
  static constexpr std::uint64_t kNextOpening = 2 * segment::kMaxStashes;

  std::uint64_t word = 0;

  std::size_t index() const { return word / 2 % segment::kMaxStashes; }
  bool is_open(const Segment& segment) const {
    return word != 0 && (segment.control.stashes[index()].turn & ~segment::Stash::kInUse) == word;
  }
};

// So much credit, and so many bytes of spares, may a stash keep.
inline std::uint64_t stash_size(const Segment& segment, Pool pool) {
  return segment.control.stash_sizes[static_cast<std::size_t>(pool)];
}
// Larger blocks are page-aligned, and take so long to copy that the lock is little beside that.
inline bool suits_stash(const Segment& segment, Pool pool, std::uint64_t size) {
  return size < alloc::kLargeBlock - alloc::kSmallAlignment &&
         4 * alloc::charge_for(size) <= stash_size(segment, pool);
}

// What a stash must have for one call.
struct Refill {
  // So many blocks may one call evict.
  static constexpr std::size_t kMostVictims = 32;

  std::optional<SpareKind> spare;  // Its size is the charge.
  // Spares with no extent, each to take that of a victim that stays on disk.
  std::size_t bare_spares = 0;
  std::string_view group;  // Of a put. The stash also gets a free place for another's tallies.
  Id exempt = kNil;        // The group whose blocks the call may not evict, once it is known.
};

enum class Attempt : std::uint8_t {
  kDone,
  kNeedsRefill,  // See Turn::wanted().
  kNeedsLock,    // It is no ordinary case. Only evictions that the call would make anyway stand.
};

// One thread's use of a stash: for one call, or for puts in a row as long as each is done.
class Turn {
 public:
  // `evictions`, if set, receives those that it makes.
  Turn(const Segment& segment, StashHandle handle, std::vector<Eviction>* evictions = nullptr);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  // False if the stash is closed or recalled, or another thread has its turn.
  explicit operator bool() const {
    return is_ours_ && !stash_.recalled.load(std::memory_order_relaxed);
  }
  // In the child of a fork, as the stash is the parent's.
  void forget() { is_ours_ = false; }

  Attempt put(const NewBlock& block, Pieces pieces, std::uint64_t length, TypeTag type,
              bool replace);
  Attempt remove(const Name& name);
  // For a pinned block at rest on disk: makes room, into which the caller then reads it.
  Attempt begin_promotion(Id id);
  std::span<std::byte> room_for(Id id) const;
  Attempt finish_promotion(const Found& block);

  const Refill& wanted() const { return wanted_; }
  // It has ended a block that a reader had just pinned. The stash is recalled, and should be
  // closed.
  bool has_doomed() const { return has_doomed_; }

 private:
  struct Site {
    std::atomic<std::uint64_t>* bucket = nullptr;  // Null if it is no place for a stash.
    Bucket seen{};
    NameSite name;
    BlockState sealed;
  };
  struct Victim {
    Found block;
    bool stays_on_disk;

    Condition condition() const { return stays_on_disk ? kInMemoryAndOnDisk : kInMemoryOnly; }
  };

  void empty_hands();
  Site look(std::uint32_t hash, const Name* name) const;
  bool latch(const Site& site);
  bool latch_block(const Found& block, Site& site);
  void commit_and_unlatch(const Site& site);
  bool can_tally(Id id) const;
  Id group_named(std::string_view name) const;
  bool can_retire(const Site& site) const;
  void retire(Id id, Spares::Cell cell, std::uint64_t flags);
  void cash_retired();
  segment::Tallies& tallies_of(Id group);
  void take_step(Id id, Condition from, Step step, Id group);

  bool take_spare(SpareKind kind);
  Attempt pay(SpareKind kind, Id kept);
  Attempt evict_for(SpareKind kind, Id kept);
  std::optional<Victim> as_victim(Id id) const;
  bool evict(const Victim& victim, SpareKind bare);

  const Segment& segment_;
  segment::Stash& stash_;
  StashHandle handle_;
  std::vector<Eviction>* evictions_;
  Spares spares_{stash_};
  alloc::Transaction txn_{stash_.journal};
  Spares::Cell hand_ = Spares::kNoCell;
  std::uint64_t credit_ = 0;  // In hand.
  Refill wanted_;
  bool is_ours_ = false;
  bool has_doomed_ = false;
};

}  // namespace spillway::store
