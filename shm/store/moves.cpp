#include "shm/store/moves.hpp"

#include <cstring>

#include "shm/store/blocks.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/internal/transaction.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/pins.hpp"

namespace spillway::store {
namespace {

void record_move(Locked& locked, Id id, std::uint64_t size, std::uint64_t to, Id new_extent) {
  segment::Move& move = locked.control.move;
  move.copied = 0;
  txn(locked).set(move.block, id);
  txn(locked).set(move.new_extent, new_extent);
  txn(locked).set(move.to, to);
  txn(locked).set(move.size, size);
  // A write in flight would read the old place after it is overwritten.
  if (locked.entry(id).copy == Copy::kWriting) queue_write(locked, id);
  republish(locked, id);
  txn(locked).commit();
}

}  // namespace

bool can_move(const Segment& segment, Id id) {
  return state_of(segment, id).has(BlockState::kResident) && segment.entries[id].extent != kNil &&
         !is_pinned(segment, id, PinKind::kView);
}

bool begin_slide(Locked& locked, Id id, bool upward) {
  const BlockEntry& entry = locked.entry(id);
  alloc::ExtentAllocator extents = locked.extents(entry.pool);
  const Id hole = upward ? extents.hole_above(entry.extent) : extents.hole_below(entry.extent);
  if (hole == kNil) return false;
  const std::uint64_t size = extents[entry.extent].size;
  const std::uint64_t to = alloc::slide_target(extents[entry.extent], extents[hole]);
  if (to == extents[entry.extent].start) return false;

  withdraw(locked, id);
  if (is_pinned(locked.segment, id, PinKind::kView)) {
    republish(locked, id);
    txn(locked).commit();
    return false;
  }
  extents.absorb(txn(locked), entry.extent, hole);
  record_move(locked, id, size, to, kNil);
  return true;
}

void begin_relocation(Locked& locked, Id id, Id hole) {
  const BlockEntry& entry = locked.entry(id);
  alloc::ExtentAllocator extents = locked.extents(entry.pool);
  const Id target = extents.allocate_in(txn(locked), hole, entry.charged, id);
  record_move(locked, id, extents[entry.extent].size, extents[target].start, target);
}

// No chunk is longer than the shift, so none overwrites its own source, and one that a kill
// interrupted can be copied again.
void copy_moving_block(const Segment& segment) {
  segment::Move& move = segment.control.move;
  const std::uint64_t from = segment.keys[move.block].start;
  const std::uint64_t to = move.to;
  const std::uint64_t size = move.size;
  const std::uint64_t longest = std::min(std::max(from, to) - std::min(from, to), kMiB);
  for (std::uint64_t copied = move.copied; copied < size;) {
    const std::uint64_t chunk = std::min(longest, size - copied);
    const std::uint64_t at = to < from ? copied : size - copied - chunk;
    std::memcpy(segment.writable(to + at), segment.writable(from + at), chunk);
    alloc::crash_point();
    copied += chunk;
    move.copied.store(copied, std::memory_order_release);
    // The next chunk overwrites this one's source, so it must follow the cursor.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    segment.control.heartbeat.add();
  }
}

void finish_move(Locked& locked) {
  segment::Move& move = locked.control.move;
  const Id id = move.block;
  BlockEntry& entry = locked.entry(id);
  alloc::ExtentAllocator extents = locked.extents(entry.pool);
  if (move.new_extent == kNil) {
    extents.trim(txn(locked), entry.extent, move.to, move.size);
  } else {
    extents.free(txn(locked), entry.extent);
    txn(locked).set(entry.extent, move.new_extent);
  }
  txn(locked).set(locked.segment.keys[id].start, move.to);
  txn(locked).set(move.block, kNil);
  republish(locked, id);
  txn(locked).commit();
  locked.control.statistics.compacted_bytes.add(move.size);
  settle(locked, id);
  locked.wake_job_waiters();
}

}  // namespace spillway::store
