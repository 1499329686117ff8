#pragma once

#include <cstdint>
#include <optional>

#include "alloc/cold_list.hpp"
#include "shm/store/rows/block_state.hpp"
#include "shm/store/transactions/lock.hpp"

// The life of a row of the directory: its conditions, the steps between them, and what each
// condition implies. Under the lock a condition changes only in advance(), which derives the lists,
// the totals, the ledger and what readers see from this file. docs/internals/store.md has the same
// steps as a table.
namespace spillway::store {

enum class Step : std::uint8_t {
  kClaim,
  kClaimInPool,  // With its extent.
  kOpenPage,
  kStore,        // A small put: whole at once.
  kStoreOnDisk,  // A block that an earlier store left there.
  kStoreStaged,  // A small put that has no room in its pool.
  kOpenFrame,
  kCarryCopy,  // Takes a draft's unfinished disk copy to the coordinator.

  kAwaitExtent,
  kPlace,           // It has its extent or, if it was growing, keeps the one that it had.
  kStage,           // A draft that has no room in its pool.
  kEvictToStaging,  // A small victim that has no disk copy yet.
  kLoseMemory,
  kSealInMemory,
  kSealStaged,
  kSealOnDisk,
  kSealPage,  // Execution memory becomes storage where it lies.

  kQueueWrite,
  kStartWrite,
  kRepeatWrite,
  kFinishWrite,
  kFailWrite,
  kLoseCopy,  // Its spill file is gone.
  kStartRead,
  kFinishRead,

  kSetAside,  // The next three are taken by a stash, as is kLoseMemory.
  kFillSpare,
  kRetire,
  kPromote,

  kPark,
  kUnpark,
  kBeginMove,
  kEndMove,

  kDoom,
  kDiscard,
  kFree,
};

inline constexpr Condition kInMemoryOnly{Phase::kSealed, Place::kResident};
inline constexpr Condition kInMemoryAndOnDisk{Phase::kSealed, Place::kResident, Copy::kPresent};
inline constexpr Condition kOnDiskOnly{Phase::kSealed, Place::kNone, Copy::kPresent};
inline constexpr Condition kSpare{Phase::kSpare, Place::kResident};

constexpr bool is_named(Condition condition) {
  return condition.phase == Phase::kDraft || condition.phase == Phase::kSealed;
}
// Its row has the text of a name, or room for one.
constexpr bool keeps_name(Condition condition) {
  return is_named(condition) || condition.phase == Phase::kDoomed ||
         condition.phase == Phase::kSpare;
}
constexpr bool is_unsealed(Condition condition) { return condition.phase == Phase::kDraft; }
constexpr bool is_cached(Condition condition) {
  return condition.phase == Phase::kSealed && condition.place == Place::kResident;
}
constexpr bool is_staged(Condition condition) { return condition.place == Place::kStaged; }
constexpr bool is_staged_block(Condition condition) {
  return condition.phase == Phase::kSealed && is_staged(condition);
}
// As users see it.
constexpr bool is_on_disk(Condition condition) {
  return condition.copy == Copy::kPresent || is_staged_block(condition);
}
// In a pool.
constexpr bool is_placed(Condition condition) {
  return condition.place != Place::kNone && condition.place != Place::kAwaitingExtent &&
         !is_staged(condition);
}
constexpr bool awaits_placement(Condition condition) {
  return condition.place == Place::kAwaitingExtent || condition.place == Place::kGrowing;
}
constexpr bool is_being_written(Condition condition) {
  return condition.copy == Copy::kQueued || condition.copy == Copy::kWriting;
}
constexpr bool is_deferred(Condition condition) {
  return is_staged_block(condition) && condition.copy == Copy::kNone;
}
// Its room in the staging area comes free with no worker's help.
constexpr bool is_outgoing(Condition condition) {
  return is_deferred(condition) || (is_staged(condition) && is_being_written(condition));
}
constexpr bool is_watched(Condition condition) {
  return condition.phase == Phase::kDoomed || condition.parked();
}
constexpr bool is_being_restored(Condition condition) {
  return condition.place == Place::kAwaitingExtent || condition.place == Place::kAwaitingRead ||
         condition.place == Place::kReading;
}
// A move or a read may write to its extent, which therefore cannot be freed.
constexpr bool is_being_moved_or_read(Condition condition) {
  return condition.moving() || condition.place == Place::kReading;
}

// Nothing if that step does not start from that condition.
constexpr std::optional<Condition> after(Condition from, Step step) {
  const bool free = from.phase == Phase::kFree;
  const bool draft = from.phase == Phase::kDraft;
  const bool sealed = from.phase == Phase::kSealed;
  const bool wants_memory = (draft || sealed || from.phase == Phase::kPage) && !is_staged(from);
  const bool writable = is_cached(from) || is_staged_block(from);
  const bool at_rest = !is_being_moved_or_read(from);
  const auto when = [](bool allowed, Condition to) {
    return allowed ? std::optional(to) : std::nullopt;
  };
  const auto placed = [&](Place place) {
    return Condition{from.phase, place, from.copy, from.marks};
  };
  const auto copied = [&](Copy copy) {
    return Condition{from.phase, from.place, copy, from.marks};
  };
  // A write of the block that would get in the way is called off, to be asked for again.
  const auto marked = [&](unsigned marks, Copy called_off = Copy::kNone) {
    return Condition{from.phase, from.place, from.copy == called_off ? Copy::kNone : from.copy,
                     static_cast<std::uint8_t>(marks)};
  };

  switch (step) {
    case Step::kClaim:
      return when(free, {Phase::kDraft});
    case Step::kClaimInPool:
      return when(free, {Phase::kDraft, Place::kResident});
    case Step::kOpenPage:
      return when(free, {Phase::kPage});
    case Step::kStore:
      return when(free, {Phase::kSealed, Place::kResident});
    case Step::kStoreOnDisk:
      return when(free, {Phase::kSealed, Place::kNone, Copy::kPresent});
    case Step::kStoreStaged:
      return when(free, {Phase::kSealed, Place::kStaged});
    case Step::kOpenFrame:
      return when(free, {Phase::kFrame, Place::kStaged});
    case Step::kCarryCopy:
      return when(free, {Phase::kDiscarded});

    case Step::kAwaitExtent:
      if (draft && from.place == Place::kResident) return placed(Place::kGrowing);
      return when(wants_memory && from.place == Place::kNone, placed(Place::kAwaitingExtent));
    case Step::kPlace:
      return when(wants_memory && at_rest && (!is_placed(from) || awaits_placement(from)),
                  placed(sealed ? Place::kAwaitingRead : Place::kResident));
    case Step::kStage:
      return when(draft && from.place == Place::kNone, placed(Place::kStaged));
    case Step::kEvictToStaging:
      return when(from == kInMemoryOnly, placed(Place::kStaged));
    case Step::kLoseMemory:
      return when(from.place != Place::kNone && from.marks == 0 && from.phase != Phase::kFrame &&
                      (!sealed || from.copy == Copy::kPresent),
                  placed(Place::kNone));
    case Step::kSealInMemory:
      return when(draft && !awaits_placement(from) && !is_staged(from), kInMemoryOnly);
    case Step::kSealStaged:
      return when(draft && is_staged(from), {Phase::kSealed, Place::kStaged});
    case Step::kSealOnDisk:
      return when(draft && from.place == Place::kNone,
                  {Phase::kSealed, Place::kNone, Copy::kPresent});
    case Step::kSealPage:
      return when(from == Condition{Phase::kPage, Place::kResident}, kInMemoryOnly);

    case Step::kQueueWrite:
      return when((writable || from.phase == Phase::kFrame) && !from.parked() &&
                      (from.copy == Copy::kNone || from.copy == Copy::kFailed),
                  copied(Copy::kQueued));
    case Step::kStartWrite:
      return when(from.copy == Copy::kQueued && at_rest, copied(Copy::kWriting));
    case Step::kRepeatWrite:
      return when(from.copy == Copy::kWriting, copied(from.parked() ? Copy::kNone : Copy::kQueued));
    case Step::kFinishWrite:  // A save may have written it outside the queue.
      return when(writable && from.copy != Copy::kPresent, copied(Copy::kPresent));
    case Step::kFailWrite:
      return when(from.copy == Copy::kWriting, copied(Copy::kFailed));
    case Step::kLoseCopy:
      return when(is_cached(from) && from.copy == Copy::kPresent, copied(Copy::kNone));
    case Step::kStartRead:  // At once, if its reader has found it an extent.
      return when(from.place == Place::kAwaitingRead || (sealed && from.place == Place::kNone),
                  placed(Place::kReading));
    case Step::kFinishRead:
      return when(from.place == Place::kReading, placed(Place::kResident));

    case Step::kSetAside:
      return when(free, kSpare);
    case Step::kFillSpare:
      return when(from == kSpare, kInMemoryOnly);
    case Step::kRetire:
      return when(from == kInMemoryOnly, kSpare);
    case Step::kPromote:
      return when(from == kOnDiskOnly, kInMemoryAndOnDisk);

    case Step::kPark:
      return when(is_cached(from) && !from.parked(),
                  marked(from.marks | Condition::kParked, Copy::kQueued));
    case Step::kUnpark:
      return when(from.parked(), marked(from.marks & Condition::kMoving));
    case Step::kBeginMove:
      return when(
          at_rest && (from.place == Place::kGrowing ||
                      (from.place == Place::kResident && (sealed || from.phase == Phase::kDoomed))),
          marked(from.marks | Condition::kMoving, Copy::kWriting));
    case Step::kEndMove:
      return when(from.moving(), marked(from.marks & Condition::kParked));

    case Step::kDoom: {
      // It keeps only the memory that someone may be using.
      Place place = from.place == Place::kGrowing ? Place::kResident : from.place;
      if (place == Place::kAwaitingExtent || place == Place::kAwaitingRead) place = Place::kNone;
      return when(
          is_named(from) || from == kSpare || from == Condition{Phase::kPage, Place::kResident},
          {Phase::kDoomed, place, Copy::kNone,
           static_cast<std::uint8_t>(from.marks & Condition::kMoving)});
    }
    case Step::kDiscard:
      return when(at_rest && (is_named(from) || from.phase == Phase::kDoomed), {Phase::kDiscarded});
    case Step::kFree:
      return when(at_rest && !free, {});
  }
  return std::nullopt;
}

// Whether any run of steps leads there from a free row.
bool is_reachable(Condition condition);

// What readers are shown.
inline std::uint64_t flags_for(const Segment& segment, const BlockEntry& entry, Condition condition,
                               Id group, bool expires) {
  std::uint64_t flags = 0;
  if (!keeps_name(condition) || condition.phase == Phase::kDraft) return flags;
  if (is_staged(condition)) {
    flags = BlockState::kStaged;
  } else if (condition.moving() ||
             (condition.place != Place::kNone && condition.place != Place::kResident)) {
    flags = BlockState::kComing;
  } else if (condition.place == Place::kResident) {
    flags = BlockState::kResident;
  }
  if (condition.phase == Phase::kSealed) flags |= BlockState::kVisible;
  if (condition.phase == Phase::kSealed && expires) flags |= BlockState::kExpires;
  if (condition.phase == Phase::kSealed && group != segment::kUngrouped)
    flags |= BlockState::kGrouped;
  if (is_watched(condition)) flags |= BlockState::kWatched;
  if (condition.phase == Phase::kSealed && !entry.owned) {
    flags |= BlockState::kPlain;
    // A save follows the chains and takes blocks that have no copy, and latches neither.
    if (condition == kOnDiskOnly || condition == kInMemoryAndOnDisk ||
        (condition == kInMemoryOnly && segment.shape.persistent == 0))
      flags |= BlockState::kAtRest;
  }
  return entry.type != kRawBytes ? flags | BlockState::kTyped : flags;
}

// What evictors are shown.
inline std::uint32_t eviction_flags_for(const BlockEntry& entry, Condition condition, Id group) {
  using alloc::EvictionFlags;
  std::uint32_t block_flags = group << EvictionFlags::kGroupShift;
  if (condition.copy == Copy::kPresent && !entry.owned)
    block_flags |= EvictionFlags::kUnownedOnDisk;
  if (!is_cached(condition) || condition.parked()) return block_flags;
  block_flags |=
      EvictionFlags::kCandidate | (entry.pool == Pool::kOffHeap ? EvictionFlags::kOffHeap : 0);
  if (!traits(entry.level).disk)
    return block_flags | EvictionFlags::kNeedsNoWrite | EvictionFlags::kDroppable;
  return block_flags | (condition.copy == Copy::kPresent ? EvictionFlags::kNeedsNoWrite
                                                         : EvictionFlags::kNeedsWrite);
}

inline Id group_of(const Segment& segment, Id id) {
  return alloc::EvictionFlags::group(segment.eviction_flags[id]);
}

// What the row is charged as storage.
inline std::uint64_t charge_of(const Segment& segment, Id id, Condition condition) {
  if (condition.place == Place::kNone || is_staged(condition) || condition.phase == Phase::kPage ||
      condition.phase == Phase::kSpare)
    return 0;
  return condition.place == Place::kGrowing ? segment.entries[id].growing_charge
                                            : segment.keys[id].extent.size();
}

// Whether the allocator has it. An empty block takes no room.
inline bool has_extent(const Segment& segment, Id id, Condition condition) {
  return is_placed(condition) && segment.keys[id].extent.size() != 0;
}

inline bool has_staged_extent(const Segment& segment, Id id, Condition condition) {
  return is_staged(condition) && segment.keys[id].extent.size() != 0;
}

// The list that it is on by its `in_queue` links, if any.
inline alloc::List* queue_of(segment::Control& control, Condition condition) {
  if (is_watched(condition)) return &control.watched;
  if (condition.phase == Phase::kDiscarded) return &control.discard_queue;
  if (awaits_placement(condition)) return &control.placement_queue;
  if (condition.place == Place::kAwaitingRead) return &control.read_queue;
  if (is_deferred(condition)) return &control.staging.deferred;
  if (is_staged_block(condition) && condition.copy == Copy::kFailed) return &control.staging.failed;
  return condition.copy == Copy::kQueued ? &control.write_queue : nullptr;
}

// The same for `in_list`.
inline alloc::List* list_of(const Segment& segment, const BlockEntry& entry, Condition condition) {
  if (is_unsealed(condition)) return &segment.slots[entry.writer].drafts;
  if (condition.phase == Phase::kPage) return &segment.tasks[entry.task].pages;
  return condition.phase == Phase::kFrame ? &segment.control.staging.frames : nullptr;
}

}  // namespace spillway::store
