#pragma once

#include <cstdint>
#include <optional>

#include "alloc/cold_list.hpp"
#include "shm/store/directory/block_state.hpp"
#include "shm/store/transactions/lock.hpp"

// The life of a row of the directory: its stages, the steps between them, and what each stage
// implies. Under the lock a stage changes only in advance(), which derives the lists, the totals,
// the ledger and what readers see from this file. docs/internals/store.md has the same steps
// as a table.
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

inline constexpr Stage kInMemoryOnly{Phase::kSealed, Place::kResident};
inline constexpr Stage kInMemoryAndOnDisk{Phase::kSealed, Place::kResident, Copy::kPresent};
inline constexpr Stage kOnDiskOnly{Phase::kSealed, Place::kNone, Copy::kPresent};
inline constexpr Stage kSpare{Phase::kSpare, Place::kResident};

constexpr bool is_named(Stage stage) {
  return stage.phase == Phase::kDraft || stage.phase == Phase::kSealed;
}
// Its row has the text of a name, or room for one.
constexpr bool keeps_name(Stage stage) {
  return is_named(stage) || stage.phase == Phase::kDoomed || stage.phase == Phase::kSpare;
}
constexpr bool is_unsealed(Stage stage) { return stage.phase == Phase::kDraft; }
constexpr bool is_cached(Stage stage) {
  return stage.phase == Phase::kSealed && stage.place == Place::kResident;
}
constexpr bool is_staged(Stage stage) { return stage.place == Place::kStaged; }
constexpr bool is_staged_block(Stage stage) {
  return stage.phase == Phase::kSealed && is_staged(stage);
}
// As users see it.
constexpr bool is_on_disk(Stage stage) {
  return stage.copy == Copy::kPresent || is_staged_block(stage);
}
// In a pool.
constexpr bool is_placed(Stage stage) {
  return stage.place != Place::kNone && stage.place != Place::kAwaitingExtent && !is_staged(stage);
}
constexpr bool awaits_placement(Stage stage) {
  return stage.place == Place::kAwaitingExtent || stage.place == Place::kGrowing;
}
constexpr bool is_being_written(Stage stage) {
  return stage.copy == Copy::kQueued || stage.copy == Copy::kWriting;
}
constexpr bool is_deferred(Stage stage) {
  return is_staged_block(stage) && stage.copy == Copy::kNone;
}
// Its room in the staging area comes free with no worker's help.
constexpr bool is_outgoing(Stage stage) {
  return is_deferred(stage) || (is_staged(stage) && is_being_written(stage));
}
constexpr bool is_watched(Stage stage) { return stage.phase == Phase::kDoomed || stage.parked(); }
constexpr bool is_being_restored(Stage stage) {
  return stage.place == Place::kAwaitingExtent || stage.place == Place::kAwaitingRead ||
         stage.place == Place::kReading;
}
// A move or a read may write to its extent, which therefore cannot be freed.
constexpr bool is_being_moved_or_read(Stage stage) {
  return stage.moving() || stage.place == Place::kReading;
}

// Nothing if that step does not start from that stage.
constexpr std::optional<Stage> after(Stage from, Step step) {
  const bool free = from.phase == Phase::kFree;
  const bool draft = from.phase == Phase::kDraft;
  const bool sealed = from.phase == Phase::kSealed;
  const bool wants_memory = (draft || sealed || from.phase == Phase::kPage) && !is_staged(from);
  const bool writable = is_cached(from) || is_staged_block(from);
  const bool at_rest = !is_being_moved_or_read(from);
  const auto when = [](bool allowed, Stage to) {
    return allowed ? std::optional(to) : std::nullopt;
  };
  const auto placed = [&](Place place) { return Stage{from.phase, place, from.copy, from.marks}; };
  const auto copied = [&](Copy copy) { return Stage{from.phase, from.place, copy, from.marks}; };
  // A write of the block that would get in the way is called off, to be asked for again.
  const auto marked = [&](unsigned marks, Copy called_off = Copy::kNone) {
    return Stage{from.phase, from.place, from.copy == called_off ? Copy::kNone : from.copy,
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
      return when(from == Stage{Phase::kPage, Place::kResident}, kInMemoryOnly);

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
                  marked(from.marks | Stage::kParked, Copy::kQueued));
    case Step::kUnpark:
      return when(from.parked(), marked(from.marks & Stage::kMoving));
    case Step::kBeginMove:
      return when(
          at_rest && (from.place == Place::kGrowing ||
                      (from.place == Place::kResident && (sealed || from.phase == Phase::kDoomed))),
          marked(from.marks | Stage::kMoving, Copy::kWriting));
    case Step::kEndMove:
      return when(from.moving(), marked(from.marks & Stage::kParked));

    case Step::kDoom: {
      // It keeps only the memory that someone may be using.
      Place place = from.place == Place::kGrowing ? Place::kResident : from.place;
      if (place == Place::kAwaitingExtent || place == Place::kAwaitingRead) place = Place::kNone;
      return when(is_named(from) || from == kSpare || from == Stage{Phase::kPage, Place::kResident},
                  {Phase::kDoomed, place, Copy::kNone,
                   static_cast<std::uint8_t>(from.marks & Stage::kMoving)});
    }
    case Step::kDiscard:
      return when(at_rest && (is_named(from) || from.phase == Phase::kDoomed), {Phase::kDiscarded});
    case Step::kFree:
      return when(at_rest && !free, {});
  }
  return std::nullopt;
}

// Whether any run of steps leads there from a free row.
bool is_reachable(Stage stage);

// What readers are shown.
inline std::uint64_t flags_for(const Segment& segment, const BlockEntry& entry, Stage stage,
                               Id group, bool expires) {
  std::uint64_t flags = 0;
  if (!keeps_name(stage) || stage.phase == Phase::kDraft) return flags;
  if (is_staged(stage)) {
    flags = BlockState::kStaged;
  } else if (stage.moving() || (stage.place != Place::kNone && stage.place != Place::kResident)) {
    flags = BlockState::kComing;
  } else if (stage.place == Place::kResident) {
    flags = BlockState::kResident;
  }
  if (stage.phase == Phase::kSealed) flags |= BlockState::kVisible;
  if (stage.phase == Phase::kSealed && expires) flags |= BlockState::kExpires;
  if (stage.phase == Phase::kSealed && group != segment::kUngrouped) flags |= BlockState::kGrouped;
  if (is_watched(stage)) flags |= BlockState::kWatched;
  if (stage.phase == Phase::kSealed && !entry.owned) {
    flags |= BlockState::kPlain;
    // A save follows the chains and takes blocks that have no copy, and latches neither.
    if (stage == kOnDiskOnly || stage == kInMemoryAndOnDisk ||
        (stage == kInMemoryOnly && segment.shape.persistent == 0))
      flags |= BlockState::kAtRest;
  }
  return entry.type != kRawBytes ? flags | BlockState::kTyped : flags;
}

// What evictors are shown.
inline std::uint32_t eviction_flags_for(const BlockEntry& entry, Stage stage, Id group) {
  using alloc::EvictionFlags;
  std::uint32_t block_flags = group << EvictionFlags::kGroupShift;
  if (stage.copy == Copy::kPresent && !entry.owned) block_flags |= EvictionFlags::kUnownedOnDisk;
  if (!is_cached(stage) || stage.parked()) return block_flags;
  block_flags |=
      EvictionFlags::kCandidate | (entry.pool == Pool::kOffHeap ? EvictionFlags::kOffHeap : 0);
  if (!traits(entry.level).disk)
    return block_flags | EvictionFlags::kNeedsNoWrite | EvictionFlags::kDroppable;
  return block_flags |
         (stage.copy == Copy::kPresent ? EvictionFlags::kNeedsNoWrite : EvictionFlags::kNeedsWrite);
}

inline Id group_of(const Segment& segment, Id id) {
  return alloc::EvictionFlags::group(segment.eviction_flags[id]);
}

// What the row is charged as storage.
inline std::uint64_t charge_of(const Segment& segment, Id id, Stage stage) {
  if (stage.place == Place::kNone || is_staged(stage) || stage.phase == Phase::kPage ||
      stage.phase == Phase::kSpare)
    return 0;
  return stage.place == Place::kGrowing ? segment.entries[id].growing_charge
                                        : segment.keys[id].extent.size();
}

// Whether the allocator has it. An empty block takes no room.
inline bool has_extent(const Segment& segment, Id id, Stage stage) {
  return is_placed(stage) && segment.keys[id].extent.size() != 0;
}

inline bool has_staged_extent(const Segment& segment, Id id, Stage stage) {
  return is_staged(stage) && segment.keys[id].extent.size() != 0;
}

// The list that it is on by its `in_queue` links, if any.
inline alloc::List* queue_of(segment::Control& control, Stage stage) {
  if (is_watched(stage)) return &control.watched;
  if (stage.phase == Phase::kDiscarded) return &control.discard_queue;
  if (awaits_placement(stage)) return &control.placement_queue;
  if (stage.place == Place::kAwaitingRead) return &control.read_queue;
  if (is_deferred(stage)) return &control.staging.deferred;
  if (is_staged_block(stage) && stage.copy == Copy::kFailed) return &control.staging.failed;
  return stage.copy == Copy::kQueued ? &control.write_queue : nullptr;
}

// The same for `in_list`.
inline alloc::List* list_of(const Segment& segment, const BlockEntry& entry, Stage stage) {
  if (is_unsealed(stage)) return &segment.slots[entry.writer].drafts;
  if (stage.phase == Phase::kPage) return &segment.tasks[entry.task].pages;
  return stage.phase == Phase::kFrame ? &segment.control.staging.frames : nullptr;
}

}  // namespace spillway::store
