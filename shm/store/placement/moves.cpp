#include "shm/store/placement/moves.hpp"

#include <cstring>

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/placement/memory.hpp"

namespace spillway::store {
namespace {

bool withdraw_unless_viewed(Locked& locked, Id id) {
  withdraw(locked, id);
  if (!is_pinned(locked.segment, id, PinKind::kView)) return true;
  readmit(locked, id);
  txn(locked).commit();
  return false;
}

void record_move(Locked& locked, Id id, std::uint64_t to, bool slides) {
  segment::Move& move = locked.control.move;
  move.copied.store(0, std::memory_order_relaxed);
  txn(locked).set(move.block, id);
  txn(locked).set(move.slides, slides);
  txn(locked).set(move.to, to);
  advance(locked, id, Step::kBeginMove);
  txn(locked).commit();
}

// No piece is longer than the shift, so none overwrites its own source, and one that a kill
// interrupted can be copied again.
void copy_moving_block(const Segment& segment) {
  segment::Move& move = segment.control.move;
  const std::uint64_t from = segment.keys[move.block].extent.start;
  const std::uint64_t size = segment.keys[move.block].extent.size();
  const std::uint64_t to = move.to;
  const std::uint64_t longest = std::min(std::max(from, to) - std::min(from, to), kMiB);
  for (std::uint64_t copied = move.copied; copied < size;) {
    const std::uint64_t piece = std::min(longest, size - copied);
    const std::uint64_t at = to < from ? copied : size - copied - piece;
    std::memcpy(segment.writable(to + at), segment.writable(from + at), piece);
    alloc::crash_point();
    copied += piece;
    move.copied.store(copied, std::memory_order_release);
    // The next piece overwrites this one's source, so it must follow the cursor.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    segment.control.progress.compaction.add();
  }
}

void finish_move(Locked& locked) {
  segment::Move& move = locked.control.move;
  const Id id = move.block;
  Extents extents = locked.extents(locked.entry(id).pool);
  if (move.slides) {
    extents.adjust(txn(locked), id, move.to, extents[id].measure);
  } else {
    extents.succeed(txn(locked), id, segment::kMoveTargetRow);
  }
  txn(locked).set(move.block, kNil);
  advance(locked, id, Step::kEndMove);
  txn(locked).commit();
  locked.control.statistics.compacted_bytes.add(extents[id].size());
  settle(locked, id);
}

}  // namespace

void set_reserved_range(Locked& locked, Pool pool, ExtentId cursor, alloc::Range reserved) {
  alloc::Arena& arena = locked.segment.pool(pool).arena;
  txn(locked).set(arena.cursor, static_cast<Id>(cursor));
  txn(locked).set(arena.reserved_start, reserved.start);
  txn(locked).set(arena.reserved_end, reserved.end);
  if (txn(locked).open()) txn(locked).commit();
}

bool begin_slide(Locked& locked, Id id, bool upward) {
  if (!withdraw_unless_viewed(locked, id)) return false;
  record_move(locked, id, locked.extents(locked.entry(id).pool).slide_target(id, upward), true);
  return true;
}

bool begin_move(Locked& locked, Id id, ExtentId upper, std::uint64_t size) {
  if (!withdraw_unless_viewed(locked, id)) return false;
  alloc::Extent& target = locked.segment.keys[segment::kMoveTargetRow].extent;
  txn(locked).init(target.measure, alloc::Extent::of_size(size));
  locked.extents(locked.entry(id).pool).insert(txn(locked), segment::kMoveTargetRow, upper);
  record_move(locked, id, target.start, false);
  return true;
}

Status complete_move(Lock& lock, const segment::WaitLimit& wait_limit) {
  const Id id = lock.control.move.block;
  if (id == kNil) return {};
  const bool small = lock.segment.keys[id].extent.size() <= kLargestCopyUnderLock;
  if (!small) lock.release();
  copy_moving_block(lock.segment);
  if (Status acquired = small ? Status() : lock.acquire(wait_limit); !acquired) return acquired;
  finish_move(lock);
  // At once, before others can take the room that was kept for it.
  if (id == lock.control.placement_queue.first) retry_placement(lock, id);
  return {};
}

}  // namespace spillway::store
